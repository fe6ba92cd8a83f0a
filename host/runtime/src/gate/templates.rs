//! The gate for builds.

use std::sync::Arc;

use sandplug_sandbox::{
    Failure, FailureKind, Result, Stored,
    templates::{Base, Login, Recipe},
};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{ArtifactOptions, artifacts::Reservation, views::TemplateGate};
use crate::{
    audit::Outcome,
    error::cancelled,
    ownership::{Kind, artifacts},
    policy::{Exposure, LastingGrant, Need},
};

const MAX_UNREAD_BYTES: usize = 1 << 20;

/// A recipe with the plugin's names for what the host must find.
#[derive(Clone)]
pub struct RecipeOptions {
    pub(crate) recipe: Recipe,
    pub(crate) context: Option<String>,
    pub(crate) login: Option<String>,
    pub(crate) options: ArtifactOptions,
}

/// A build that runs.
pub struct PendingTemplate {
    pub(crate) progress: Arc<watch::Sender<BuildProgress>>,
    _stop: DropGuard,
}

#[derive(Default)]
pub(crate) struct BuildProgress {
    log: String,
    outcome: Option<Result<String>>,
}

impl PendingTemplate {
    pub(crate) async fn has_progress(progress: Arc<watch::Sender<BuildProgress>>) {
        let _ = progress
            .subscribe()
            .wait_for(|progress| !progress.log.is_empty() || progress.outcome.is_some())
            .await;
    }

    /// The log that has not been read, and then the template's name or the failure.
    pub(crate) fn take(&self) -> Result<(String, Option<String>)> {
        let mut taken = BuildProgress::default();
        self.progress.send_modify(|progress| {
            taken = BuildProgress {
                log: std::mem::take(&mut progress.log),
                outcome: progress.outcome.clone(),
            }
        });
        if taken.log.is_empty() {
            Ok((taken.log, taken.outcome.transpose()?))
        } else {
            Ok((taken.log, None))
        }
    }
}

impl TemplateGate<'_> {
    pub(crate) async fn build(self, draft: RecipeOptions) -> Result<PendingTemplate> {
        let turn = Arc::clone(&self.gate.builds).try_acquire_owned().map_err(|_| {
            Failure::new(
                FailureKind::Limit,
                "template.busy",
                "another template build is running; wait for it to finish",
            )
        })?;
        let RecipeOptions { mut recipe, context, login, options } = draft;
        // Its steps are commands in a sandbox.
        let mut decision = self
            .gate
            .decide(Need::Use(Kind::Sandbox))
            .and_then(|()| self.gate.decide(Need::Processes));
        match &mut recipe.base {
            Base::Image(image, _) => {
                decision = decision.and_then(|()| self.gate.decide(Need::Image(image)));
            }
            Base::Template(name) => {
                decision = decision.and(self.resolve_template(name).await?.map(drop));
            }
            _ => {}
        }
        let reservation = self
            .gate
            .artifacts()
            .reserve(Kind::Template, "templates.build", None, &options, decision)
            .await?;
        if let Some(name) = context {
            let folder = self.gate.folders().open(&name).await?;
            recipe.context =
                Some(self.gate.folders().admit_read("templates.context", &folder, ".").await?);
        }
        if let Some(name) = login {
            self.log_in(&mut recipe.base, &name).await?;
        }
        recipe.network = self.gate.policy.network();
        self.gate.owned.host.provider.templates()?;
        recipe.check(|name| self.gate.owned.host.provider.supports(name))?;
        self.approve_steps(&recipe).await?;

        let (progress, stop) = (Arc::new(watch::Sender::default()), reservation.call.child_token());
        let pending =
            PendingTemplate { progress: Arc::clone(&progress), _stop: stop.clone().drop_guard() };
        let action = self.gate.trail().take("templates.build");
        drop(self.gate.owned.finish(async move {
            let outcome = build(reservation, &recipe, &progress, &stop).await;
            if let Some(action) = action {
                action.end(Outcome::of(&outcome));
            }
            drop(turn);
            progress.send_modify(|progress| progress.outcome = Some(outcome));
            Ok(())
        }));
        Ok(pending)
    }

    /// Puts in the provider's name for a template that the plugin has built, or decides on another.
    pub(super) async fn resolve_template(self, name: &mut String) -> Result<Result<LastingGrant>> {
        if self.gate.policy.templates.is_some()
            && let Some(found) = self.gate.artifacts().lookup(Kind::Template, name).await?
        {
            *name = found.stored.id;
            return Ok(Ok(LastingGrant::BuiltTemplate));
        }
        Ok(self.gate.decide(Need::Template(name)).map(|()| LastingGrant::Template(name.clone())))
    }

    /// Each is an action, as it would be in a sandbox.
    async fn approve_steps(self, recipe: &Recipe) -> Result<()> {
        let (Base::Template(base) | Base::Image(base, _)) = &recipe.base else { return Ok(()) };
        let scripts =
            recipe.start.iter().chain(&recipe.ready).map(|script| format!("START {script}"));
        let steps = recipe.steps().iter().map(ToString::to_string);
        for step in [format!("FROM {base}")].into_iter().chain(steps).chain(scripts) {
            self.gate.conclude("templates.step", Ok(()), None, &step).await?;
        }
        Ok(())
    }

    async fn log_in(self, base: &mut Base, secret: &str) -> Result<()> {
        let Base::Image(image, login) = base else {
            return Err(Failure::invalid(
                "template.recipe",
                "a registry login needs an image as the template's base; set an image",
            ));
        };
        self.gate
            .admit(
                "secrets.registry",
                Need::Secret(secret, Exposure::Registry(registry_of(image))),
                None,
                &secret,
            )
            .await?;
        let registry =
            self.gate.policy.secrets.get(secret).and_then(|grant| grant.registry.as_ref());
        let password = self.gate.given.secrets.value(secret)?;
        *login = registry.map(|it| Login::new(&it.username, password));
        Ok(())
    }
}

/// As Docker reads a reference.
fn registry_of(image: &str) -> &str {
    let first = image.split_once('/').map(|(first, _)| first);
    first
        .filter(|first| {
            first.contains(['.', ':'])
                || *first == "localhost"
                || first.contains(char::is_uppercase)
        })
        .unwrap_or("docker.io")
}

async fn build(
    reservation: Reservation,
    recipe: &Recipe,
    progress: &watch::Sender<BuildProgress>,
    stop: &CancellationToken,
) -> Result<String> {
    let owned = Arc::clone(&reservation.owned);
    let templates = owned.host.provider.templates()?;
    let name = artifacts::new_template_name(owned.host.liveness.mark().await);
    let log = |text: &str| {
        progress.send_modify(|BuildProgress { log, .. }| {
            log.push_str(text);
            // Seldom, so that a build that nobody reads costs no more than its output.
            if log.len() > 2 * MAX_UNREAD_BYTES {
                log.drain(..log.ceil_char_boundary(log.len() - MAX_UNREAD_BYTES));
            }
        });
    };
    match stop
        .run_until_cancelled(templates.build(&name, recipe, &log))
        .await
        .unwrap_or_else(|| Err(cancelled()))
    {
        Ok(()) => reservation.fulfil(Stored::new(&name, &name)).await,
        Err(failure) => {
            // What this leaves, `gc` finds by its name.
            let _ = templates.delete(&name).await;
            Err(failure)
        }
    }
}

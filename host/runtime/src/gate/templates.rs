//! The gate for builds.

use std::sync::Arc;

use sandplug_sandbox::{
    Failure, FailureKind, Result, Stored,
    templates::{Base, Login, Recipe},
};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Gate, StockOptions, stock::Place};
use crate::{
    error::cancelled,
    ownership::{Kind, artifacts},
    policy::{Exposure, Need},
};

const MAX_UNREAD_BYTES: usize = 1 << 20;

/// A recipe with the plugin's names for what the host must find.
#[derive(Clone)]
pub struct RecipeOptions {
    pub(crate) recipe: Recipe,
    pub(crate) context: Option<String>,
    pub(crate) login: Option<String>,
    pub(crate) options: StockOptions,
}

/// A build that runs.
pub struct PendingTemplate {
    pub(crate) news: Arc<watch::Sender<News>>,
    _stop: DropGuard,
}

#[derive(Default)]
pub(crate) struct News {
    log: String,
    outcome: Option<Result<String>>,
}

impl PendingTemplate {
    pub(crate) async fn has_news(news: Arc<watch::Sender<News>>) {
        let _ =
            news.subscribe().wait_for(|news| !news.log.is_empty() || news.outcome.is_some()).await;
    }

    /// The log that has not been read, and then the template's name or the failure.
    pub(crate) fn take(&self) -> Result<(String, Option<String>)> {
        let mut taken = News::default();
        self.news.send_modify(|news| {
            taken = News { log: std::mem::take(&mut news.log), outcome: news.outcome.clone() }
        });
        if taken.log.is_empty() {
            Ok((taken.log, taken.outcome.transpose()?))
        } else {
            Ok((taken.log, None))
        }
    }
}

impl Gate {
    pub(crate) async fn build(&self, draft: RecipeOptions) -> Result<PendingTemplate> {
        let turn = Arc::clone(&self.builds).try_acquire_owned().map_err(|_| {
            Failure::new(
                FailureKind::Limit,
                "template.busy",
                "another build is running; wait for its end",
            )
        })?;
        let RecipeOptions { mut recipe, context, login, options } = draft;
        // Its steps are commands in a sandbox.
        let mut decision =
            self.decide(Need::Use(Kind::Sandbox)).and_then(|()| self.decide(Need::Processes));
        match &mut recipe.base {
            Base::Image(image, _) => {
                decision = decision.and_then(|()| self.decide(Need::Image(image)));
            }
            Base::Template(name) => decision = decision.and(self.resolve_template(name).await?),
            _ => {}
        }
        let place =
            self.reserve(Kind::Template, "templates.build", None, &options, decision).await?;
        if let Some(name) = context {
            let folder = self.open_folder(&name).await?;
            recipe.context = Some(self.read_folder("templates.context", &folder, ".").await?);
        }
        if let Some(name) = login {
            self.log_in(&mut recipe.base, &name).await?;
        }
        recipe.network = self.policy.network();
        self.fleet.site.provider.templates()?;
        recipe.check(|name| self.fleet.site.provider.supports(name))?;
        self.approve_steps(&recipe).await?;

        let (news, stop) = (Arc::new(watch::Sender::default()), place.call.child_token());
        let pending = PendingTemplate { news: Arc::clone(&news), _stop: stop.clone().drop_guard() };
        drop(self.fleet.finish(async move {
            let outcome = build(place, &recipe, &news, &stop).await;
            drop(turn);
            news.send_modify(|news| news.outcome = Some(outcome));
            Ok(())
        }));
        Ok(pending)
    }

    /// Puts in the provider's name for a template that the plugin has built, or decides on another.
    pub(super) async fn resolve_template(&self, name: &mut String) -> Result<Result<()>> {
        if self.policy.templates.is_some()
            && let Some(found) = self.lookup(Kind::Template, name).await?
        {
            *name = found.stored.id;
            return Ok(Ok(()));
        }
        Ok(self.decide(Need::Template(name)))
    }

    /// Each is an action, as it would be in a sandbox.
    async fn approve_steps(&self, recipe: &Recipe) -> Result<()> {
        let (Base::Template(base) | Base::Image(base, _)) = &recipe.base else { return Ok(()) };
        let scripts =
            recipe.start.iter().chain(&recipe.ready).map(|script| format!("START {script}"));
        let steps = recipe.steps().iter().map(ToString::to_string);
        for step in [format!("FROM {base}")].into_iter().chain(steps).chain(scripts) {
            self.conclude("templates.step", Ok(()), None, &step).await?;
        }
        Ok(())
    }

    async fn log_in(&self, base: &mut Base, secret: &str) -> Result<()> {
        let Base::Image(image, login) = base else {
            return Err(Failure::invalid("template.recipe", "a login is for an image; set one"));
        };
        self.admit(
            "secrets.registry",
            Need::Secret(secret, Exposure::Registry(registry_of(image))),
            None,
            &secret,
        )
        .await?;
        let registry = self.policy.secrets.get(secret).and_then(|grant| grant.registry.as_ref());
        let password = self.given.secrets.value(secret)?;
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
    place: Place,
    recipe: &Recipe,
    news: &watch::Sender<News>,
    stop: &CancellationToken,
) -> Result<String> {
    let fleet = Arc::clone(&place.fleet);
    let templates = fleet.site.provider.templates()?;
    let name = artifacts::new_template_name(fleet.site.presence.mark().await);
    let log = |text: &str| {
        news.send_modify(|News { log, .. }| {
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
        Ok(()) => place.fill(Stored::new(&name, &name)).await,
        Err(failure) => {
            // What this leaves, `gc` finds by its name.
            let _ = templates.delete(&name).await;
            Err(failure)
        }
    }
}

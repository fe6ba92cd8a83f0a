//! Templates: steps that ran in a sandbox, with a snapshot after each that changed its files.
//!
//! A snapshot's name is a digest of all that led to it, which makes the snapshots a cache.

mod build;
mod copy;
mod register;
mod shell;

use std::sync::Arc;

use sandplug_sandbox::{
    Failure, FailureKind, Home, Provider, Result, Sandbox, SandboxSpec, Templates, async_trait,
    check_name,
    templates::{Journal, Log, Recipe, TemplateInfo, is_image},
};

use self::register::{Built, TemplateIndex};
use crate::{Local, platform};

const BASE: &str = "base";
/// Starts the name of each snapshot that is a step of a template.
pub(crate) const LAYER_PREFIX: &str = "sandplug-layer-";

#[async_trait]
impl Templates for Local {
    async fn build(&self, name: &str, recipe: &Recipe, log: Log<'_>) -> Result<()> {
        check_name(name)?;
        recipe.check(|name| self.supports(name))?;
        if name == BASE {
            return Err(Failure::new(
                FailureKind::Conflict,
                "template.exists",
                "`base` is built in; choose another name",
            ));
        }
        let built = build::build(self, name, recipe, &mut Journal::new(log)).await;
        built.and(self.sweep_layers().await)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<TemplateInfo>> {
        let all =
            self.register().await?.all()?.into_iter().filter(|(name, _)| name.starts_with(prefix));
        let status = |is_ready| if is_ready { "ready" } else { "unfinished" };
        Ok(all
            .map(|(name, entry)| TemplateInfo::new(name, status(entry.built.is_some())))
            .collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.register().await?.remove(name)?;
        self.sweep_layers().await
    }
}

impl Local {
    pub(crate) async fn create_from_template(
        &self,
        spec: &SandboxSpec,
    ) -> Result<Arc<dyn Sandbox>> {
        if is_image(&spec.template) {
            let mut spec = spec.clone();
            if spec.snapshot.is_none() {
                let (_, top) =
                    platform::images::obtain(&self.settings, &spec.template, &|_| ()).await?;
                spec.snapshot = Some(top);
            }
            return platform::create(&self.settings, &spec).await;
        }
        let Some(built) = self.built(&spec.template).await? else {
            return platform::create(&self.settings, spec).await;
        };
        let mut spec = spec.clone();
        if let (None, Some(layer)) = (&spec.snapshot, &built.layer) {
            spec.snapshot =
                Some(self.layer(layer).await?.ok_or_else(|| no_template(&spec.template))?);
        }
        spec.env = built.shell.env.clone().into_iter().chain(spec.env).collect();
        let sandbox = platform::create(&self.settings, &spec).await?;
        let mut shell = built.shell.clone();
        shell.env.clear();
        if let Err(failure) =
            shell.boot(&*sandbox, built.start.as_deref(), built.ready.as_deref()).await
        {
            sandbox.destroy().await?;
            return Err(failure);
        }
        Ok(sandbox)
    }

    /// None for `base`.
    async fn built(&self, name: &str) -> Result<Option<Built>> {
        if name == BASE {
            return Ok(None);
        }
        let entry = self.register().await?.get(name)?;
        entry.built.map(Some).ok_or_else(|| no_template(name))
    }

    async fn register(&self) -> Result<TemplateIndex> {
        let home = self.settings.home.clone();
        let locking = tokio::task::spawn_blocking(move || TemplateIndex::lock(&home));
        locking.await.map_err(register::unusable)?
    }

    /// The id of a layer's snapshot.
    async fn layer(&self, name: &str) -> Result<Option<String>> {
        Ok(self.snapshots()?.list(name).await?.pop().map(|stored| stored.id))
    }

    /// A build names its layers before it makes them, so none that is wanted is swept.
    async fn sweep_layers(&self) -> Result<()> {
        let register = self.register().await?;
        let wanted = register.layers()?;
        for layer in self.snapshots()?.list(LAYER_PREFIX).await? {
            if !wanted.contains(&layer.name) {
                self.snapshots()?.delete(&layer.id).await?;
            }
        }
        Ok(())
    }
}

/// The names of the layers that templates are made of. It blocks.
#[cfg_attr(not(local_sandboxes), expect(dead_code))]
pub(crate) fn wanted_layers(home: &Home) -> Result<Vec<String>> {
    TemplateIndex::lock(home)?.layers()
}

fn no_template(name: &str) -> Failure {
    let message = format!(
        "there is no template `{name:.128}`; use `base` or `oci://REGISTRY/NAME:TAG`, or build it first"
    );
    Failure::new(FailureKind::NotFound, "template.not-found", message)
}

//! Templates for any provider with snapshots: steps that ran in a sandbox, with a snapshot after
//! each that changed its files.
//!
//! A snapshot's name is a digest of all that led to it, which makes the snapshots a cache.

mod build;
mod copy;
mod index;
mod shell;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

use self::index::{Built, TemplateIndex};
use super::{Journal, Log, Recipe, TemplateInfo, Templates, is_image};
use crate::{Failure, FailureKind, Provider, Result, Sandbox, SandboxSpec, check_name};

const BASE: &str = "base";
/// Starts the name of each snapshot that is a step of a template.
pub const LAYER_PREFIX: &str = "sandplug-layer-";

/// A provider that gets [`Templates`] from its snapshots. Its `create` calls [`create`].
#[async_trait]
pub trait Layered: Provider {
    /// The folder of this machine in which its templates are recorded.
    fn index_folder(&self) -> PathBuf;

    /// The template for the image that a Dockerfile calls `name`.
    fn template_for_image(&self, name: &str) -> Result<String>;

    /// Obtains what `base` or an `oci://` template stands for.
    async fn image_layer(&self, template: &str, log: Log<'_>) -> Result<ImageLayer>;

    /// Creates a sandbox from its snapshot, or else from its template, which is `base` or an image.
    async fn create_plain(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>>;
}

/// What lies under the first step of a build.
#[derive(Debug)]
pub enum ImageLayer {
    /// Nothing but what every sandbox has.
    None,
    /// The provider's own snapshot of this name.
    Snapshot(String),
    /// An image with this id. The build takes a snapshot of it, which stays if its tag moves.
    Image(String),
}

#[async_trait]
impl<P: Layered> Templates for P {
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
        built.and(sweep_layers(self).await)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<TemplateInfo>> {
        let all =
            index(self).await?.all()?.into_iter().filter(|(name, _)| name.starts_with(prefix));
        let status = |is_ready| if is_ready { "ready" } else { "unfinished" };
        Ok(all
            .map(|(name, entry)| TemplateInfo::new(name, status(entry.built.is_some())))
            .collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        index(self).await?.remove(name)?;
        sweep_layers(self).await
    }
}

/// Creates a sandbox from a spec that has been checked, whatever its template is.
pub async fn create(provider: &dyn Layered, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
    if is_plain(&spec.template) {
        return provider.create_plain(spec).await;
    }
    let built = built(provider, &spec.template).await?;
    let mut spec = spec.clone();
    if let (None, Some(layer)) = (&spec.snapshot, &built.layer) {
        let id = layer_id(provider, layer).await?;
        spec.snapshot = Some(id.ok_or_else(|| no_template(&spec.template))?);
    }
    spec.env = built.shell.env.clone().into_iter().chain(spec.env).collect();
    let sandbox = provider.create_plain(&spec).await?;
    let mut shell = built.shell;
    shell.env.clear();
    if let Err(failure) =
        shell.boot(&*sandbox, built.start.as_deref(), built.ready.as_deref()).await
    {
        sandbox.destroy().await?;
        return Err(failure);
    }
    Ok(sandbox)
}

/// The names of the layers that the templates in a provider's index are made of. It blocks.
pub fn wanted_layers(provider: &str, index_folder: PathBuf) -> Result<Vec<String>> {
    TemplateIndex::lock(provider, index_folder)?.layers()
}

fn is_plain(template: &str) -> bool {
    template == BASE || is_image(template)
}

async fn built(provider: &dyn Layered, name: &str) -> Result<Built> {
    index(provider).await?.get(name)?.built.ok_or_else(|| no_template(name))
}

async fn index(provider: &dyn Layered) -> Result<TemplateIndex> {
    let (name, folder) = (provider.name().to_owned(), provider.index_folder());
    let locking = tokio::task::spawn_blocking(move || TemplateIndex::lock(&name, folder));
    locking.await.map_err(|error| index::unusable(provider.name(), error))?
}

/// The id of a layer's snapshot.
async fn layer_id(provider: &dyn Layered, name: &str) -> Result<Option<String>> {
    Ok(provider.snapshots()?.list(name).await?.pop().map(|stored| stored.id))
}

/// A build names its layers before it makes them, so none that is wanted is swept.
async fn sweep_layers(provider: &dyn Layered) -> Result<()> {
    let index = index(provider).await?;
    let wanted = index.layers()?;
    for layer in provider.snapshots()?.list(LAYER_PREFIX).await? {
        if !wanted.contains(&layer.name) {
            provider.snapshots()?.delete(&layer.id).await?;
        }
    }
    Ok(())
}

fn no_template(name: &str) -> Failure {
    let message = format!(
        "there is no template `{name:.128}`; use `base` or `oci://REGISTRY/NAME:TAG`, or build it first"
    );
    Failure::new(FailureKind::NotFound, "template.not-found", message)
}

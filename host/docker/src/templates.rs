//! What the builder of templates needs of this provider.

use std::{path::PathBuf, sync::Arc};

use futures::join;
use sandplug_oci::parse_docker_reference;
use sandplug_sandbox::{
    Result, Sandbox, SandboxSpec, async_trait,
    templates::{
        Log,
        layered::{ImageLayer, Layered},
    },
};

use crate::{Docker, create, images, liveness, snapshots, store};

#[async_trait]
impl Layered for Docker {
    fn index_folder(&self) -> PathBuf {
        store::root(&self.settings.home).join("templates")
    }

    fn template_for_image(&self, name: &str) -> Result<String> {
        Ok(format!("oci://{}", parse_docker_reference(name)?.whole()))
    }

    async fn image_layer(&self, template: &str, log: Log<'_>) -> Result<ImageLayer> {
        Ok(ImageLayer::Image(images::obtain(&self.settings, template, log).await?.id))
    }

    /// From the spec's snapshot, or else from `base` or an image.
    async fn create_plain(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        let settings = &self.settings;
        let image = match &spec.snapshot {
            Some(id) => snapshots::image(settings, id)?,
            None => images::obtain(settings, &spec.template, &|_| ()).await?,
        };
        let record = create::plan(settings, spec, image).await?;
        let creating = create::create(settings, record, spec.outbound.placeholders.clone());
        let (created, ()) = join!(creating, liveness::sweep_if_due(settings));
        Ok(Arc::new(created?.claim()))
    }
}

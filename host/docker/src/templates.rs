//! What the builder of templates needs of this provider.

use std::{path::PathBuf, sync::Arc};

use sandplug_oci::parse_docker_reference;
use sandplug_sandbox::{
    Result, Sandbox, SandboxSpec, async_trait,
    templates::{
        Log,
        layered::{ImageLayer, Layered},
    },
};

use crate::{Docker, images};

#[async_trait]
impl Layered for Docker {
    fn index_folder(&self) -> PathBuf {
        self.settings.home.state().join("docker").join("templates")
    }

    fn template_for_image(&self, name: &str) -> Result<String> {
        Ok(format!("oci://{}", parse_docker_reference(name)?.whole()))
    }

    async fn image_layer(&self, template: &str, log: Log<'_>) -> Result<ImageLayer> {
        Ok(ImageLayer::Image(images::obtain(&self.settings, template, log).await?.id))
    }

    async fn create_plain(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        Docker::create_plain(self, spec).await
    }
}

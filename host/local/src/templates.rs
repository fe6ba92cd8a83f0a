//! What the builder of templates needs of this provider.

use std::{path::PathBuf, sync::Arc};

use sandplug_sandbox::{
    Home, Result, Sandbox, SandboxSpec, async_trait,
    templates::{
        Log, is_image,
        layered::{self, ImageLayer, Layered},
    },
};

use crate::{Local, platform};

#[async_trait]
impl Layered for Local {
    fn index_folder(&self) -> PathBuf {
        index_folder(&self.settings.home)
    }

    fn template_for_image(&self, name: &str) -> Result<String> {
        platform::images::template_for(name)
    }

    async fn image_layer(&self, template: &str, log: Log<'_>) -> Result<ImageLayer> {
        if !is_image(template) {
            return Ok(ImageLayer::None);
        }
        let (top, _) = platform::images::obtain(&self.settings, template, log).await?;
        Ok(ImageLayer::Snapshot(top))
    }

    async fn create_plain(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        let mut spec = spec.clone();
        if spec.snapshot.is_none() && is_image(&spec.template) {
            let (_, top) =
                platform::images::obtain(&self.settings, &spec.template, &|_| ()).await?;
            spec.snapshot = Some(top);
        }
        platform::create(&self.settings, &spec).await
    }
}

/// The names of the layers that templates are made of. It blocks.
#[cfg_attr(not(local_sandboxes), expect(dead_code))]
pub(crate) fn wanted_layers(home: &Home) -> Result<Vec<String>> {
    layered::wanted_layers("local", index_folder(home))
}

fn index_folder(home: &Home) -> PathBuf {
    home.state().join("templates")
}

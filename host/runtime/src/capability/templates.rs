//! `templates`: building what sandboxes start from.

use std::sync::Arc;

use futures::FutureExt;
use sandplug_sandbox::templates::{Base, Recipe};
use wasmtime::component::Resource;

use super::{Draft, HostResult, InstanceState, waiting::Waitable, wit::templates as wit};
use crate::{
    gate::{ArtifactOptions, PendingTemplate, RecipeOptions},
    ownership::Kind,
};

pub type RecipeDraft = Draft<RecipeOptions>;

type Handle = Resource<RecipeDraft>;

/// A step may hold a whole path, however little of it the guest gave.
const STEP_BYTES: usize = 4096;

impl InstanceState {
    fn add_step(
        &mut self,
        draft: &Handle,
        bytes: usize,
        add: impl FnOnce(Recipe) -> Recipe,
    ) -> wasmtime::Result<()> {
        self.amend(draft, bytes + STEP_BYTES, |it| {
            it.recipe = add(std::mem::replace(&mut it.recipe, Recipe::from_template("")));
        })
    }
}

impl wit::Host for InstanceState {
    async fn start_build(&mut self, recipe: Handle) -> HostResult<Resource<PendingTemplate>> {
        let recipe = self.table.get(&recipe)?.value.clone()?;
        let pending = self.gate.templates().build(recipe).await?;
        Ok(self.add(pending)?)
    }

    async fn list_templates(&mut self) -> HostResult<Vec<String>> {
        Ok(self.gate.artifacts().list(Kind::Template).await?)
    }

    async fn delete_template(&mut self, name: String) -> HostResult<()> {
        Ok(self.gate.artifacts().delete(Kind::Template, &name).await?)
    }
}

impl wit::HostPendingTemplate for InstanceState {
    async fn read(
        &mut self,
        build: Resource<PendingTemplate>,
        wait_millis: u32,
    ) -> HostResult<wit::BuildProgress> {
        let build = self.table.get(&build)?;
        self.gate
            .wait_up_to(
                wait_millis,
                PendingTemplate::has_progress(Arc::clone(&build.progress)).map(Ok),
            )
            .await?;
        let redactor = &self.gate.trail().redactor;
        let (log, template) = build.take().map_err(|failure| redactor.failure(&failure))?;
        Ok(wit::BuildProgress { log: redactor.text(log), built: template })
    }

    async fn subscribe(
        &mut self,
        build: Resource<PendingTemplate>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        let waitable =
            Waitable::on(&self.table.get(&build)?.progress, PendingTemplate::has_progress);
        self.add(waitable)
    }

    async fn drop(&mut self, build: Resource<PendingTemplate>) -> wasmtime::Result<()> {
        self.release(build)
    }
}

impl wit::HostRecipe for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Handle> {
        let recipe = Recipe::from_template(self.gate.sandboxes().default_spec().template);
        self.draft(
            RecipeOptions {
                recipe,
                context: None,
                login: None,
                options: ArtifactOptions::default(),
            },
            0,
        )
    }

    async fn set_template(&mut self, recipe: Handle, name: String) -> wasmtime::Result<()> {
        self.amend(&recipe, name.len(), |it| it.recipe.base = Base::Template(name))
    }

    async fn set_image(&mut self, recipe: Handle, reference: String) -> wasmtime::Result<()> {
        self.amend(&recipe, reference.len(), |it| it.recipe.base = Base::Image(reference, None))
    }

    async fn import_dockerfile(&mut self, recipe: Handle, content: String) -> wasmtime::Result<()> {
        let read = Recipe::from_dockerfile(&content);
        // Its variables can make it larger than its text.
        let steps = read.iter().flat_map(Recipe::steps).map(|step| format!("{step:?}").len());
        self.try_amend(&recipe, content.len() + steps.sum::<usize>(), |it| {
            let replaced = std::mem::replace(&mut it.recipe, read?);
            (it.recipe.ready, it.recipe.skip_cache) = (replaced.ready, replaced.skip_cache);
            Ok(())
        })
    }

    async fn set_login(&mut self, recipe: Handle, secret: String) -> wasmtime::Result<()> {
        self.amend(&recipe, secret.len(), |it| it.login = Some(secret))
    }

    async fn set_context(&mut self, recipe: Handle, folder: String) -> wasmtime::Result<()> {
        self.amend(&recipe, folder.len(), |it| it.context = Some(folder))
    }

    async fn add_copy(
        &mut self,
        recipe: Handle,
        source: String,
        destination: String,
    ) -> wasmtime::Result<()> {
        self.add_step(&recipe, source.len(), |it| it.copy(source, &destination))
    }

    async fn add_run(&mut self, recipe: Handle, script: String) -> wasmtime::Result<()> {
        self.add_step(&recipe, script.len(), |it| it.run(script))
    }

    async fn add_env(
        &mut self,
        recipe: Handle,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.add_step(&recipe, name.len() + value.len(), |it| it.env(name, value))
    }

    async fn add_user(&mut self, recipe: Handle, name: String) -> wasmtime::Result<()> {
        self.add_step(&recipe, name.len(), |it| it.user(name))
    }

    async fn add_workdir(&mut self, recipe: Handle, path: String) -> wasmtime::Result<()> {
        self.add_step(&recipe, 0, |it| it.workdir(&path))
    }

    async fn add_install(
        &mut self,
        recipe: Handle,
        manager: String,
        packages: Vec<String>,
    ) -> wasmtime::Result<()> {
        let bytes = packages.iter().map(|name| 4 * name.len() + 4).sum();
        self.add_step(&recipe, bytes, |it| it.install(&manager, packages))
    }

    async fn set_start(&mut self, recipe: Handle, script: String) -> wasmtime::Result<()> {
        self.amend(&recipe, script.len(), |it| it.recipe.start = Some(script))
    }

    async fn set_ready(&mut self, recipe: Handle, script: String) -> wasmtime::Result<()> {
        self.amend(&recipe, script.len(), |it| it.recipe.ready = Some(script))
    }

    async fn skip_cache(&mut self, recipe: Handle) -> wasmtime::Result<()> {
        self.amend(&recipe, 0, |it| it.recipe.skip_cache = true)
    }

    async fn set_name(&mut self, recipe: Handle, name: String) -> wasmtime::Result<()> {
        self.amend(&recipe, name.len(), |it| it.options.name = Some(name))
    }

    async fn set_kept(&mut self, recipe: Handle, kept: bool) -> wasmtime::Result<()> {
        self.amend(&recipe, 0, |it| it.options.kept = kept)
    }

    async fn drop(&mut self, recipe: Handle) -> wasmtime::Result<()> {
        self.release(recipe)
    }
}

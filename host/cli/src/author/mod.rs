//! `sandplug new`, `build` and `test`: from nothing to a tested plugin.

mod cases;
mod recorded;
mod test;
mod watch;

use std::path::PathBuf;

use sandplug::{HostBuilder, Plugin, sandbox::Home};
use sandplug_build::{Draft, Error, Language, Project};

pub(crate) use self::test::{TestArgs, test};
use crate::{
    compiler,
    exit::{Result, Stop},
    print,
};

#[derive(clap::Args)]
pub(crate) struct NewArgs {
    /// A new or empty folder, whose name the plugin takes
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// rust, python, ts, go or c
    #[arg(long, value_name = "LANGUAGE")]
    lang: Language,
}

#[derive(clap::Args)]
pub(crate) struct BuildArgs {
    /// The project, or a folder in it
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub(crate) async fn new(NewArgs { folder, lang }: NewArgs) -> Result {
    let project = Project::create(&folder, lang)?;
    let (name, folder) = (project.name(), project.folder().display());
    print::text(&format!(
        "Made the plugin `{name}` in {folder}. There, run:\n\n  \
         sandplug build\n  \
         sandplug test\n  \
         sandplug run . count '{{\"text\": \"one two\"}}'\n"
    ))
    .await
}

pub(crate) async fn build(BuildArgs { folder }: BuildArgs) -> Result {
    let draft = draft(Project::open(&folder)?).await?;
    // Loading finds a mistake in the manifest now, and leaves the plugin compiled for its first run.
    load(&draft, compiler::host()).await?;
    print::text(&format!("{}\n", draft.keep()?.display())).await
}

/// Builds a project and loads it, with the quick compiler where that supports it.
pub(crate) async fn build_and_load(
    project: &Project,
    host: impl Fn() -> HostBuilder,
) -> Result<Plugin> {
    let draft = draft(project.clone()).await?;
    let plugin = match load(&draft, host().compile_quickly()).await {
        Ok(plugin) => plugin,
        Err(_) => load(&draft, host()).await?,
    };
    draft.keep()?;
    Ok(plugin)
}

async fn draft(project: Project) -> Result<Draft> {
    let home = Home::from_env()?;
    let built = tokio::task::spawn_blocking(move || project.draft(home.cache())).await;
    Ok(built.map_err(|error| Stop::failed(format!("the build crashed: {error}")))??)
}

async fn load(draft: &Draft, host: HostBuilder) -> Result<Plugin> {
    host.build()?.load_bytes(draft.wasm()).await.map_err(|error| Stop::failed(error.to_string()))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Project(message) => Self::usage(message),
            other => Self::failed(other.to_string()),
        }
    }
}

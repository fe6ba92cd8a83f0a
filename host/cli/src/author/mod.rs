//! `sandplug new`, `build` and `test`: from nothing to a tested plugin.

mod cases;
mod test;

use std::path::PathBuf;

use sandplug::{Host, Plugin, sandbox::Home};
use sandplug_build::{Error, Language, Project};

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
         sandplug run {name}.wasm count '{{\"text\": \"one two\"}}' --policy policy.toml\n"
    ))
    .await
}

pub(crate) async fn build(BuildArgs { folder }: BuildArgs) -> Result {
    let (path, _) = build_and_load(Project::open(&folder)?, &compiler::host().build()?).await?;
    print::text(&format!("{}\n", path.display())).await
}

/// Loading finds a mistake in the manifest now, and leaves the plugin compiled for its first run.
async fn build_and_load(project: Project, host: &Host) -> Result<(PathBuf, Plugin)> {
    let home = Home::from_env()?;
    let built = tokio::task::spawn_blocking(move || project.build(home.cache())).await;
    let path = built.map_err(|error| Stop::failed(format!("the build crashed: {error}")))??;
    let plugin = host.load(&path).await.map_err(|error| Stop::failed(error.to_string()))?;
    Ok((path, plugin))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Project(message) => Self::usage(message),
            other => Self::failed(other.to_string()),
        }
    }
}

//! The one place that names providers.

mod advice;

use std::{path::PathBuf, sync::Arc};

use sandplug::{
    daytona::Daytona,
    docker::{Docker, DockerBuilder},
    e2b::E2b,
    local::{Local, LocalBuilder},
    sandbox::Provider,
};

use self::advice::LocalWithAdvice;
pub(crate) use self::advice::docker_advice;
use crate::exit::{Result, Stop};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Name {
    /// This machine
    #[default]
    Local,
    /// A Docker or Podman engine, found as the `docker` command finds it
    Docker,
    /// E2B, with the key in `E2B_API_KEY`
    E2b,
    /// Daytona, with the key in `DAYTONA_API_KEY`
    Daytona,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Provider")]
pub(crate) struct ProviderChoice {
    /// Where the sandboxes run
    #[arg(long, global = true, value_name = "NAME", default_value = "local")]
    pub(crate) provider: Name,

    /// Mount a host folder, such as a toolchain, at the same path in new local sandboxes (repeatable)
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) read_only: Vec<PathBuf>,

    /// The image that the template `base` stands for on Docker [default: `SANDPLUG_DOCKER_IMAGE`]
    #[arg(long, global = true, value_name = "REFERENCE")]
    pub(crate) docker_image: Option<String>,

    /// The engine's runtime for new sandboxes, such as `runsc` [default: `SANDPLUG_DOCKER_RUNTIME`]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) docker_runtime: Option<String>,
}

impl ProviderChoice {
    pub(crate) fn connect(&self) -> Result<Arc<dyn Provider>> {
        self.check()?;
        Ok(match self.provider {
            Name::Local => Arc::new(LocalWithAdvice(self.local()?)),
            Name::Docker => Arc::new(self.docker()?),
            Name::E2b => Arc::new(configured(E2b::from_env())?),
            Name::Daytona => Arc::new(configured(Daytona::from_env())?),
        })
    }

    /// Refuses a flag that belongs to another provider.
    pub(crate) fn check(&self) -> Result {
        match self.flags_for_new_sandboxes().find(|(_, owner)| *owner != self.provider) {
            Some((flag, owner)) => {
                let owner = format!("{owner:?}").to_lowercase();
                Err(Stop::usage(format!("`{flag}` is only for `--provider {owner}`; leave it out")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn local(&self) -> Result<Local> {
        Ok(self.read_only.iter().fold(Local::builder(), LocalBuilder::read_only).build()?)
    }

    pub(crate) fn docker(&self) -> Result<Docker> {
        let docker = self.docker_image.iter().fold(Docker::builder(), DockerBuilder::image);
        configured(self.docker_runtime.iter().fold(docker, DockerBuilder::runtime).build())
    }

    /// The given flags that only a new sandbox can honour, each with the provider that takes it.
    pub(crate) fn flags_for_new_sandboxes(&self) -> impl Iterator<Item = (&'static str, Name)> {
        let flags = [
            (!self.read_only.is_empty()).then_some(("--read-only", Name::Local)),
            self.docker_image.is_some().then_some(("--docker-image", Name::Docker)),
            self.docker_runtime.is_some().then_some(("--docker-runtime", Name::Docker)),
        ];
        flags.into_iter().flatten()
    }
}

fn configured<T>(client: sandplug::sandbox::Result<T>) -> Result<T> {
    client.map_err(|unfit| Stop::usage(unfit.message()))
}

//! The one place that names providers.

use std::{path::PathBuf, sync::Arc};

use sandplug::{
    daytona::Daytona,
    e2b::E2b,
    local::{Local, LocalBuilder},
    sandbox::Provider,
};

use crate::exit::{Result, Stop};

#[derive(Clone, Copy, Default, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Name {
    /// This machine
    #[default]
    Local,
    /// E2B, with the key in `E2B_API_KEY`
    E2b,
    /// Daytona, with the key in `DAYTONA_API_KEY`
    Daytona,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Provider")]
pub(crate) struct ProviderChoice {
    /// Who runs the sandboxes
    #[arg(long, global = true, value_name = "NAME", default_value = "local")]
    pub(crate) provider: Name,

    /// Show a host folder, such as a toolchain, to new local sandboxes at its own path (repeatable)
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) read_only: Vec<PathBuf>,
}

impl ProviderChoice {
    pub(crate) fn connect(&self) -> Result<Arc<dyn Provider>> {
        match self.provider {
            Name::Local => {
                let local = self.read_only.iter().fold(Local::builder(), LocalBuilder::read_only);
                Ok(Arc::new(local.build()?))
            }
            _ if self.shapes_new_sandboxes() => {
                Err(Stop::usage("`--read-only` is only for `--provider local`; leave it out"))
            }
            Name::E2b => configured(E2b::from_env()),
            Name::Daytona => configured(Daytona::from_env()),
        }
    }

    /// Whether it has settings that only a new sandbox can honour.
    pub(crate) fn shapes_new_sandboxes(&self) -> bool {
        !self.read_only.is_empty()
    }
}

fn configured(client: sandplug::sandbox::Result<impl Provider>) -> Result<Arc<dyn Provider>> {
    Ok(Arc::new(client.map_err(|unfit| Stop::usage(unfit.message()))?))
}

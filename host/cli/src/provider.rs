//! The one place that names providers.

use std::{path::PathBuf, sync::Arc};

use sandplug::{
    local::{Local, LocalBuilder},
    sandbox::Provider,
};

use crate::exit::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    /// This machine
    Local,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Provider")]
pub(crate) struct Choice {
    /// Who runs the sandboxes
    #[arg(long, global = true, value_name = "NAME", default_value = "local")]
    provider: Name,

    /// Show a host folder, such as a toolchain, to new local sandboxes at its own path (repeatable)
    #[arg(long, global = true, value_name = "PATH")]
    read_only: Vec<PathBuf>,
}

impl Choice {
    pub(crate) fn connect(&self) -> Result<Arc<dyn Provider>> {
        match self.provider {
            Name::Local => {
                let local = self.read_only.iter().fold(Local::builder(), LocalBuilder::read_only);
                Ok(Arc::new(local.build()?))
            }
        }
    }

    /// Whether it has settings that only a new sandbox can honour.
    pub(crate) fn shapes_new_sandboxes(&self) -> bool {
        !self.read_only.is_empty()
    }
}

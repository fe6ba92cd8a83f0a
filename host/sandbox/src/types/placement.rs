//! Where a sandbox runs, and on what.

use std::str::FromStr;

use crate::{Failure, Result};

const MAX_NAME_BYTES: usize = 64;

/// A sandbox's operating system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Os {
    /// Linux.
    #[default]
    Linux,
    /// macOS.
    MacOs,
}

impl Os {
    /// `linux` or `macos`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::MacOs => "macos",
        }
    }
}

impl FromStr for Os {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Linux, Self::MacOs].into_iter().find(|os| os.as_str() == name).ok_or_else(|| {
            let message =
                format!("unknown operating system `{name:.64}`; write `linux` or `macos`");
            Failure::invalid("sandbox.placement", message)
        })
    }
}

/// Where a sandbox runs, and on what. The default is what every provider has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// In the provider's word. Default: the provider's choice.
    pub region: Option<String>,
    /// Whether it is on cheaper capacity, which the provider may take back.
    pub spot: bool,
    /// Whether it has no lasting disk, and so can neither rest nor be forked.
    pub ephemeral: bool,
    /// How many GPUs it has.
    pub gpus: u32,
    /// Their type, in the provider's word. Default: the provider's choice.
    pub gpu_type: Option<String>,
    /// Its operating system.
    pub os: Os,
}

impl Placement {
    pub(crate) fn check(&self) -> Result<()> {
        let is_word = |name: &String| {
            (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_graphic())
        };
        let refuse = |reason| Err(Failure::invalid("sandbox.placement", reason));
        if !self.region.iter().chain(&self.gpu_type).all(is_word) {
            return refuse("a region or a GPU type must be one word of up to 64 ASCII characters");
        }
        if self.gpu_type.is_some() && self.gpus == 0 {
            return refuse("a type of GPU needs a count of at least 1");
        }
        Ok(())
    }
}

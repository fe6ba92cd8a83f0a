//! Settings for forks, and the names of snapshots and volumes.

use std::time::Duration;

use crate::{Failure, Result};

/// The most forks that one call makes.
pub const MAX_FORKS: u32 = 256;
const MAX_NAME_BYTES: usize = 63;

/// A snapshot or a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// The provider's id for it.
    pub id: String,
    /// The name that it was given.
    pub name: String,
}

impl Stored {
    /// Describes one.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into() }
    }
}

/// Settings for forks.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ForkSpec {
    /// How many. Default: 1.
    pub count: u32,
    /// When the provider ends them. Default: 5 minutes.
    pub lifetime: Duration,
    /// Their [`SandboxSpec::max_age`](crate::SandboxSpec::max_age). Default: none.
    pub max_age: Option<Duration>,
    /// Whether they have the source's processes too. Default: where the provider can.
    pub memory: Option<bool>,
    /// Whether they are [durable](crate::SandboxSpec::durable). Default: no.
    pub durable: bool,
}

impl Default for ForkSpec {
    fn default() -> Self {
        let lifetime = Duration::from_mins(5);
        Self { count: 1, lifetime, max_age: None, memory: None, durable: false }
    }
}

impl ForkSpec {
    /// Refuses what no provider could fork. Providers call this first.
    pub fn check(&self) -> Result<()> {
        if !(1..=MAX_FORKS).contains(&self.count) {
            return Err(Failure::invalid("fork.count", "the number of forks must be 1 to 256"));
        }
        super::spec::check_lifetime(self.lifetime)
    }
}

/// Refuses a name for a snapshot or a volume that some provider would not take as it is.
pub fn check_name(name: &str) -> Result<()> {
    let is_fit = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(is_fit)
    {
        return Ok(());
    }
    let fix = "give up to 63 lower-case letters, digits and `-`, starting with a letter";
    Err(Failure::invalid("name.invalid", format!("`{name:.100}` cannot be a name; {fix}")))
}

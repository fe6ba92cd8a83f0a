//! What a sandbox is asked to be, and what it is.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use crate::{Failure, Result, command::check_env};

/// Names and values by which sandboxes are found.
pub type Labels = BTreeMap<String, String>;

const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 1024;

/// Processors, memory and disk. What is absent is left to the template.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// Processors.
    pub cpus: Option<u32>,
    /// Memory in MiB.
    pub memory_mib: Option<u32>,
    /// Disk in MiB.
    pub disk_mib: Option<u32>,
}

/// Settings for a new sandbox.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxSpec {
    /// What to start from. Default: `base`, which every provider has.
    pub template: String,
    /// Environment variables for every command.
    pub env: BTreeMap<String, String>,
    /// Its labels.
    pub labels: Labels,
    /// When the provider ends it, even if this process has died. Default: 5 minutes.
    pub lifetime: Duration,
    /// The size to give it.
    pub size: Size,
    /// Ceilings for what `size` leaves to the template. The provider keeps to them or refuses.
    pub max_size: Size,
    /// The hosts that it may reach. Default: none.
    pub network: Vec<String>,
}

impl Default for SandboxSpec {
    fn default() -> Self {
        Self {
            template: "base".into(),
            env: BTreeMap::new(),
            labels: Labels::new(),
            lifetime: Duration::from_mins(5),
            size: Size::default(),
            max_size: Size::default(),
            network: Vec::new(),
        }
    }
}

impl SandboxSpec {
    /// Sets what to start from.
    #[must_use]
    pub fn template(mut self, template: impl Into<String>) -> Self {
        self.template = template.into();
        self
    }

    /// Sets an environment variable for every command.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets a label.
    #[must_use]
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Sets when the provider ends it.
    #[must_use]
    pub fn lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Refuses what no provider could create. Providers call this first.
    pub fn check(&self) -> Result<()> {
        check_env(&self.env)?;
        if self.lifetime.is_zero() {
            return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
        }
        if [self.size.cpus, self.size.memory_mib, self.size.disk_mib].contains(&Some(0)) {
            let message = "a size cannot be zero; leave it out for the template's own";
            return Err(Failure::invalid("sandbox.size", message));
        }
        let unfit = |(name, value): (&String, &String)| {
            name.is_empty() || name.len() + value.len() > MAX_LABEL_BYTES
        };
        if self.labels.len() > MAX_LABELS || self.labels.iter().any(unfit) {
            let message = "a sandbox takes 64 labels, each with a name and at most 1,024 bytes";
            return Err(Failure::invalid("sandbox.labels", message));
        }
        Ok(())
    }
}

/// Where a sandbox is in its life.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SandboxState {
    /// It runs commands.
    Running,
    /// It is kept, but runs nothing.
    Paused,
    /// A state that this version has no name for, in the provider's word.
    Other(String),
}

impl SandboxState {
    /// The state's name.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Other(word) => word,
        }
    }
}

/// What was true of a sandbox when it was asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxInfo {
    /// The id that [`Provider::open`](crate::Provider::open) takes.
    pub id: String,
    /// What it was started from.
    pub template: String,
    /// Where it is in its life.
    pub state: SandboxState,
    /// Its labels.
    pub labels: Labels,
    /// When it was created.
    pub created_at: SystemTime,
    /// When the provider will end it.
    pub expires_at: SystemTime,
    /// Its size, where that is capped.
    pub size: Size,
}

impl SandboxInfo {
    /// A running sandbox with no labels and no known size.
    pub fn new(
        id: impl Into<String>,
        template: impl Into<String>,
        created_at: SystemTime,
        expires_at: SystemTime,
    ) -> Self {
        Self {
            id: id.into(),
            template: template.into(),
            state: SandboxState::Running,
            labels: Labels::new(),
            created_at,
            expires_at,
            size: Size::default(),
        }
    }

    /// Whether it carries all of `labels`.
    pub fn has_labels(&self, labels: &Labels) -> bool {
        labels.iter().all(|(name, value)| self.labels.get(name) == Some(value))
    }
}

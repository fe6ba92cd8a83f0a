//! What a sandbox is asked to be, and what it is.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use crate::{Expiry, Failure, Mount, Network, Os, Placement, Result, Timers, check_env, feature};

/// Names and values by which sandboxes are found.
pub type Labels = BTreeMap<String, String>;

const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 1024;
const MAX_MOUNTS: usize = 16;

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
    /// The id of a snapshot to start from instead. An unknown one is `snapshot.not-found`.
    ///
    /// Labels, timers and network rules are this spec's, never those of the snapshot's source.
    pub snapshot: Option<String>,
    /// Environment variables for every command.
    pub env: BTreeMap<String, String>,
    /// Its labels.
    pub labels: Labels,
    /// How long it runs until its timeout, even if this process has died. Default: 5 minutes.
    pub lifetime: Duration,
    /// What happens to it then, and while it is idle or rests. Default: it is destroyed.
    pub timers: Timers,
    /// A backstop for when it rests: the provider ends it this long after its creation, or as
    /// soon after that as the provider has a setting for. Needs `lifecycle.retention`. Default: none.
    pub max_age: Option<Duration>,
    /// The size to give it.
    pub size: Size,
    /// Ceilings for what `size` leaves to the template. The provider keeps to them or refuses.
    pub max_size: Size,
    /// Where it runs, and on what.
    pub placement: Placement,
    /// What it may reach. Default: nothing.
    pub network: Network,
    /// Whether the URLs of its ports work without their headers. Default: no.
    pub public_ports: bool,
    /// Whether what its programs sync must survive a power cut of this machine. Default: only if its
    /// timers let it rest. A sandbox that runs elsewhere loses nothing by such a cut.
    pub durable: bool,
    /// The volumes that it has.
    pub volumes: Vec<Mount>,
    /// What the provider does to its connections on their way out. Default: nothing.
    pub outbound: crate::Outbound,
    /// More members for the vendor's create request. One that the client sets itself is refused.
    pub vendor_options: serde_json::Map<String, serde_json::Value>,
}

impl Default for SandboxSpec {
    fn default() -> Self {
        Self {
            template: "base".into(),
            snapshot: None,
            env: BTreeMap::new(),
            labels: Labels::new(),
            lifetime: Duration::from_mins(5),
            timers: Timers::default(),
            max_age: None,
            size: Size::default(),
            max_size: Size::default(),
            placement: Placement::default(),
            network: Network::default(),
            public_ports: false,
            durable: false,
            volumes: Vec::new(),
            outbound: crate::Outbound::default(),
            vendor_options: serde_json::Map::new(),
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

    /// Sets how long it runs until its timeout.
    #[must_use]
    pub fn lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Refuses what no provider could create. Providers call this first.
    pub fn check(&self) -> Result<()> {
        check_env(&self.env)?;
        check_labels(&self.labels)?;
        check_lifetime(self.lifetime)?;
        self.timers.check()?;
        self.network.check()?;
        self.placement.check()?;
        self.outbound.check()?;
        if [self.size.cpus, self.size.memory_mib, self.size.disk_mib].contains(&Some(0)) {
            let message = "a size cannot be zero; leave it out to use the template's size";
            return Err(Failure::invalid("sandbox.size", message));
        }
        let is_nested = |mount: &Mount| {
            let above = self.volumes.iter().filter(|m| mount.path.relative_to(&m.path).is_some());
            mount.path.parent().is_none() || above.count() > 1
        };
        if self.volumes.len() > MAX_MOUNTS || self.volumes.iter().any(is_nested) {
            let message =
                "a sandbox can mount at most 16 volumes, none at `/` and none inside another";
            return Err(Failure::invalid("volume.mount", message));
        }
        Ok(())
    }

    /// Refuses the first setting whose feature a provider lacks, so that none is ever ignored.
    pub fn require(&self, supports: impl Fn(&str) -> bool) -> Result<()> {
        let Self { size, max_size, placement, timers, outbound, .. } = self;
        let asked = [
            (feature::SNAPSHOTS, self.snapshot.is_some()),
            (feature::VOLUMES, !self.volumes.is_empty()),
            (feature::PORTS, self.public_ports),
            (feature::SANDBOX_NETWORK, !self.network.allow.is_empty()),
            (feature::SANDBOX_CPUS, size.cpus.or(max_size.cpus).is_some()),
            (feature::SANDBOX_MEMORY, size.memory_mib.or(max_size.memory_mib).is_some()),
            (feature::SANDBOX_DISK, size.disk_mib.is_some()),
            (feature::SANDBOX_MAX_DISK, max_size.disk_mib.is_some()),
            (feature::SANDBOX_REGION, placement.region.is_some()),
            (feature::SANDBOX_SPOT, placement.spot),
            (feature::SANDBOX_EPHEMERAL, placement.ephemeral),
            (feature::SANDBOX_GPUS, placement.gpus > 0),
            (feature::SANDBOX_MACOS, placement.os == Os::MacOs),
            (feature::LIFECYCLE, timers.on_timeout.is_some_and(|it| it != Expiry::Destroy)),
            (feature::LIFECYCLE_IDLE, timers.idle.is_some_and(|(time, _)| !time.is_zero())),
            (feature::LIFECYCLE_RETENTION, timers.retention.or(self.max_age).is_some()),
            (feature::LIFECYCLE_WAKE, timers.wake_on_request == Some(true)),
            (feature::OUTBOUND_HEADERS, !outbound.headers.is_empty()),
            (feature::OUTBOUND_IDENTITY, !outbound.identities.is_empty()),
            (feature::OUTBOUND_SECRETS, !outbound.secrets.is_empty()),
            (feature::OUTBOUND_PLACEHOLDERS, !outbound.placeholders.is_empty()),
            (feature::OUTBOUND_PROXY, outbound.proxy.is_some()),
            (feature::VENDOR_OPTIONS, !self.vendor_options.is_empty()),
        ];
        feature::require(asked, supports)
    }
}

/// Refuses labels that some provider would not take.
pub fn check_labels(labels: &Labels) -> Result<()> {
    let unfit = |(name, value): (&String, &String)| {
        name.is_empty() || name.len() + value.len() > MAX_LABEL_BYTES
    };
    if labels.len() > MAX_LABELS || labels.iter().any(unfit) {
        let message =
            "a sandbox can have at most 64 labels, each with a name and at most 1,024 bytes";
        return Err(Failure::invalid("sandbox.labels", message));
    }
    Ok(())
}

pub(crate) fn check_lifetime(lifetime: Duration) -> Result<()> {
    if lifetime.is_zero() {
        return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
    }
    Ok(())
}

/// Where a sandbox is in its life.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SandboxState {
    /// It runs commands.
    Running,
    /// It rests with its memory.
    Paused,
    /// It rests with its files alone.
    Stopped,
    /// A state that this version has no name for, in the provider's word.
    Other(String),
}

impl SandboxState {
    /// The state's name.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Stopped => "stopped",
            Self::Other(word) => word,
        }
    }
}

impl From<&str> for SandboxState {
    fn from(name: &str) -> Self {
        let known = [Self::Running, Self::Paused, Self::Stopped];
        let state = known.into_iter().find(|state| state.as_str() == name);
        state.unwrap_or_else(|| Self::Other(name.into()))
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
    /// When its timeout comes or, if it rests, when the provider will end it, if ever.
    pub expires_at: Option<SystemTime>,
    /// Its size, where that is capped.
    pub size: Size,
    /// Where it runs, and on what.
    pub placement: Placement,
    /// Whether the provider says that the URLs of its ports work without their headers.
    pub public_ports: bool,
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
            expires_at: Some(expires_at),
            size: Size::default(),
            placement: Placement::default(),
            public_ports: false,
        }
    }

    /// Whether it carries all of `labels`.
    pub fn has_labels(&self, labels: &Labels) -> bool {
        labels.iter().all(|(name, value)| self.labels.get(name) == Some(value))
    }
}

//! The policy's tables that grant something, and have keys.

use std::time::Duration;

use sandplug_sandbox::{Destination, Network};
use serde::{Deserialize, Deserializer, de::Error};

use super::units;

/// `[sandboxes]`: which sandboxes an instance may create.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SandboxGrant {
    /// What they may start from; the first is the default. Default: `base`.
    pub templates: Vec<String>,
    /// How many it may own at once, resting ones and forks included. Default: 1.
    pub max_live: u32,
    /// How many it may create or fork in any minute. Default: 600.
    pub max_creates_per_minute: u32,
    /// How long each runs until its timeout, unless the plugin says. Default: `max_lifetime`.
    #[serde(deserialize_with = "units::some_duration")]
    pub lifetime: Option<Duration>,
    /// How long each may exist from its creation, running or resting. Default: 30 minutes.
    #[serde(deserialize_with = "units::duration")]
    pub max_lifetime: Duration,
    /// The most processors. Default: the template's, and the plugin can't choose.
    pub max_cpus: Option<u32>,
    /// The most memory, in MiB. Default: the template's, and the plugin can't choose.
    #[serde(rename = "max-memory", deserialize_with = "units::mib")]
    pub max_memory_mib: Option<u32>,
    /// The most disk, in MiB. Default: the template's, and the plugin can't choose.
    #[serde(rename = "max-disk", deserialize_with = "units::mib")]
    pub max_disk_mib: Option<u32>,
    /// Where they may run; the first is the default. Default: the provider's choice, not the plugin's.
    pub regions: Vec<String>,
    /// The most GPUs that each may have. Default: none.
    pub max_gpus: u32,
    /// Whether they may run macOS. Default: no.
    pub macos: bool,
    /// What they may reach. Default: nothing.
    #[serde(deserialize_with = "allowed")]
    pub network: Vec<Destination>,
    /// The exceptions to `network`. Default: none.
    #[serde(deserialize_with = "denied")]
    pub network_deny: Vec<Destination>,
    /// Whether a request may resume them, which no cap of the host can stop. Default: no.
    pub wake_on_request: bool,
}

impl Default for SandboxGrant {
    fn default() -> Self {
        Self {
            templates: vec!["base".into()],
            max_live: 1,
            max_creates_per_minute: 600,
            lifetime: None,
            max_lifetime: Duration::from_mins(30),
            max_cpus: None,
            max_memory_mib: None,
            max_disk_mib: None,
            regions: Vec::new(),
            max_gpus: 0,
            macos: false,
            network: Vec::new(),
            network_deny: Vec::new(),
            wake_on_request: false,
        }
    }
}

/// `[snapshots]`: creating and using snapshots.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SnapshotGrant {
    /// How many the instance may own at once. Default: 8.
    pub max_live: u32,
}

impl Default for SnapshotGrant {
    fn default() -> Self {
        Self { max_live: 8 }
    }
}

/// `[volumes]`: creating and using volumes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct VolumeGrant {
    /// How many the instance may own at once. Default: 4.
    pub max_live: u32,
}

impl Default for VolumeGrant {
    fn default() -> Self {
        Self { max_live: 4 }
    }
}

/// `[ports]`: listing a sandbox's ports, and getting their URLs with the token for them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PortGrant {
    /// Whether a sandbox's URLs may work for anyone who knows them. Default: no.
    pub public: bool,
}

/// `[sharing]`: credentials that let whoever holds them past the policy and the audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SharingGrant {
    /// Whether it may sign URLs for the files that it may read or write. Default: no.
    pub files: bool,
    /// Whether it may sign URLs for ports, if it has `[ports]`. Default: no.
    pub ports: bool,
    /// Whether it may make tokens, for no more than it may do itself. Default: no.
    pub tokens: bool,
    /// How long each may work. Default: 1 hour.
    #[serde(deserialize_with = "units::duration")]
    pub max_lifetime: Duration,
}

impl Default for SharingGrant {
    fn default() -> Self {
        Self { files: false, ports: false, tokens: false, max_lifetime: Duration::from_hours(1) }
    }
}

/// `[kept]`: how many of each the scope may keep beyond its instances. Default: none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct KeptGrant {
    /// Sandboxes, each under a key.
    pub sandboxes: u32,
    /// Snapshots.
    pub snapshots: u32,
    /// Volumes.
    pub volumes: u32,
    /// Templates.
    pub templates: u32,
}

/// `[state]`: the scope's key-value store.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct StateGrant {
    /// The bytes of all keys and values. Default: 1 MiB.
    #[serde(deserialize_with = "units::size")]
    pub max_size: u64,
    /// How many keys. Default: 1,000.
    pub max_keys: u32,
}

impl Default for StateGrant {
    fn default() -> Self {
        Self { max_size: 1 << 20, max_keys: 1000 }
    }
}

pub(super) fn allowed<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Destination>, D::Error> {
    let rules = Vec::<String>::deserialize(deserializer)?;
    Ok(Network::parse(&rules, &[]).map_err(Error::custom)?.allow)
}

pub(super) fn denied<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Destination>, D::Error> {
    let rules = Vec::<String>::deserialize(deserializer)?;
    Ok(Network::parse(&[], &rules).map_err(Error::custom)?.deny)
}

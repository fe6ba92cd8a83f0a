//! What an instance is granted.

mod decide;
mod external;
mod file;
mod grants;
mod lasting;
mod platform;
mod suggest;
mod units;

use std::{collections::BTreeMap, time::Duration};

use sandplug_sandbox::{Network, SandboxPath};
use serde::Deserialize;

pub use self::external::{
    GitSecret, HttpGrant, HttpSecret, PlaceholderSecret, RegistrySecret, SecretGrant,
};
pub use self::grants::{
    KeptGrant, PortGrant, SandboxGrant, SharingGrant, SnapshotGrant, StateGrant, VolumeGrant,
};
pub use self::platform::{AccountGrant, PlatformGrant, TemplateGrant};
pub use self::units::parse_size;
pub(crate) use self::{
    decide::{Credential, Exposure, Need, too_many_kept},
    lasting::{LastingGrant, LastingGrants},
    platform::PlatformNeed,
    suggest::{suggest, warnings},
    units::Size,
};
use crate::ownership::Kind;

/// What an instance is granted. Anything else is denied.
///
/// Read one [from a file](Self::from_file), parse one from TOML text, or build one:
///
/// ```
/// use sandplug::{Policy, SandboxGrant, sandbox::SandboxPath};
///
/// let policy = Policy::new()
///     .allow_sandboxes(SandboxGrant::default())
///     .allow_processes()
///     .allow_file_reads(SandboxPath::root())
///     .allow_file_writes(SandboxPath::home());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    digest: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) sandboxes: Option<SandboxGrant>,
    snapshots: Option<SnapshotGrant>,
    volumes: Option<VolumeGrant>,
    ports: Option<PortGrant>,
    sharing: Option<SharingGrant>,
    kept: Option<KeptGrant>,
    pub(crate) state: Option<StateGrant>,
    pub(crate) processes: bool,
    pub(crate) terminals: bool,
    file_reads: Vec<SandboxPath>,
    file_writes: Vec<SandboxPath>,
    folder_reads: Vec<String>,
    folder_writes: Vec<String>,
    http: Option<HttpGrant>,
    pub(crate) secrets: BTreeMap<String, SecretGrant>,
    functions: Vec<String>,
    pub(crate) templates: Option<TemplateGrant>,
    platform: PlatformGrant,
    account: AccountGrant,
}

impl Policy {
    /// Grants nothing, under the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `digest`: no other plugin starts under it.
    pub fn pin(mut self, digest: &str) -> Result<Self, crate::Error> {
        self.digest = Some(crate::digest::parse_setting(digest)?);
        Ok(self)
    }

    /// The digest of the one plugin that it is for, if it is pinned.
    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// Sets `[limits]`.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Grants `[sandboxes]`.
    pub fn allow_sandboxes(mut self, grant: SandboxGrant) -> Self {
        self.sandboxes = Some(grant);
        self
    }

    /// Grants `[snapshots]`.
    pub fn allow_snapshots(mut self, grant: SnapshotGrant) -> Self {
        self.snapshots = Some(grant);
        self
    }

    /// Grants `[volumes]`.
    pub fn allow_volumes(mut self, grant: VolumeGrant) -> Self {
        self.volumes = Some(grant);
        self
    }

    /// Grants `[ports]`.
    pub fn allow_ports(mut self, grant: PortGrant) -> Self {
        self.ports = Some(grant);
        self
    }

    /// Grants `[sharing]`.
    pub fn allow_sharing(mut self, grant: SharingGrant) -> Self {
        self.sharing = Some(grant);
        self
    }

    /// Grants `[kept]`.
    pub fn allow_kept(mut self, grant: KeptGrant) -> Self {
        self.kept = Some(grant);
        self
    }

    /// Grants `[state]`.
    pub fn allow_state(mut self, grant: StateGrant) -> Self {
        self.state = Some(grant);
        self
    }

    /// Grants `[processes]`. A command can reach any file in its sandbox, whatever the path rules.
    pub fn allow_processes(mut self) -> Self {
        self.processes = true;
        self
    }

    /// Grants `[terminals]`, which run commands too.
    pub fn allow_terminals(mut self) -> Self {
        self.terminals = true;
        self
    }

    /// Adds a path, with all that is under it, to `files.read`.
    pub fn allow_file_reads(mut self, path: SandboxPath) -> Self {
        self.file_reads.push(path);
        self
    }

    /// Adds a path, with all that is under it, to `files.write`.
    pub fn allow_file_writes(mut self, path: SandboxPath) -> Self {
        self.file_writes.push(path);
        self
    }

    /// Adds a [named host folder](crate::Start::folder) to `folders.read`.
    pub fn allow_folder_reads(mut self, name: impl Into<String>) -> Self {
        self.folder_reads.push(name.into());
        self
    }

    /// Adds a [named host folder](crate::Start::folder) to `folders.write`.
    pub fn allow_folder_writes(mut self, name: impl Into<String>) -> Self {
        self.folder_writes.push(name.into());
        self
    }

    /// Grants `[templates]`.
    pub fn allow_templates(mut self, grant: TemplateGrant) -> Self {
        self.templates = Some(grant);
        self
    }

    /// Grants `[platform]`.
    pub fn allow_platform(mut self, grant: PlatformGrant) -> Self {
        self.platform = grant;
        self
    }

    /// Grants `[account]`.
    pub fn allow_account(mut self, grant: AccountGrant) -> Self {
        self.account = grant;
        self
    }

    /// Grants `[http]`.
    pub fn allow_http(mut self, grant: HttpGrant) -> Self {
        self.http = Some(grant);
        self
    }

    /// Grants `[secrets.NAME]`.
    pub fn allow_secret(mut self, name: impl Into<String>, grant: SecretGrant) -> Self {
        self.secrets.insert(name.into(), grant);
        self
    }

    /// Adds one of the [embedder's functions](crate::Start::function) to `functions.allow`.
    pub fn allow_function(mut self, name: impl Into<String>) -> Self {
        self.functions.push(name.into());
        self
    }

    /// All that the plugin's own requests may reach.
    fn http_rules(&self) -> Network {
        let (mut rules, grant) = (Network::default(), self.http.clone().unwrap_or_default());
        let bound =
            self.secrets.values().filter_map(|it| Some(it.http.as_ref()?.host.server().clone()));
        (rules.allow, rules.deny) = (grant.allow.into_iter().chain(bound).collect(), grant.deny);
        rules
    }

    pub(crate) fn max_lifetime(&self) -> Duration {
        self.sandboxes.as_ref().map(|grant| grant.max_lifetime).unwrap_or_default()
    }

    pub(crate) fn max_kept(&self, kind: Kind) -> u32 {
        self.kept.as_ref().map_or(0, |kept| match kind {
            Kind::Sandbox => kept.sandboxes,
            Kind::Snapshot => kept.snapshots,
            Kind::Volume => kept.volumes,
            Kind::Template => kept.templates,
        })
    }

    /// All that a sandbox may reach.
    pub(crate) fn network(&self) -> Network {
        let mut network = Network::default();
        network.allow.extend(self.sandboxes.iter().flat_map(|grant| grant.network.clone()));
        self.add_denials(&mut network);
        network
    }

    pub(crate) fn add_denials(&self, network: &mut Network) {
        for rule in self.sandboxes.iter().flat_map(|grant| &grant.network_deny) {
            if !network.deny.contains(rule) {
                network.deny.push(rule.clone());
            }
        }
    }

    pub(crate) fn grants_all_files(&self, writes: bool) -> bool {
        let roots = if writes { &self.file_writes } else { &self.file_reads };
        roots.iter().any(|root| root.parent().is_none())
    }

    pub(crate) fn may_read_folder(&self, name: &str) -> bool {
        self.folder_reads.iter().any(|granted| granted == name)
    }

    /// Whether it lets a plugin change the host folder of this name.
    pub fn may_write_folder(&self, name: &str) -> bool {
        self.folder_writes.iter().any(|granted| granted == name)
    }
}

/// `[limits]`: what the plugin itself may use. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Limits {
    /// All of its memories and tables, and the options that the host holds for it. Default: 256 MiB.
    #[serde(deserialize_with = "units::size")]
    pub memory: u64,
    /// How long one call may compute. Waiting is free. Default: 1 minute.
    #[serde(deserialize_with = "units::duration")]
    pub cpu_time: Duration,
    /// How long one call may take, waits included. Default: 10 minutes.
    #[serde(deserialize_with = "units::duration")]
    pub call_time: Duration,
    /// Unread output kept per command; the rest is counted and dropped. Default: 8 MiB.
    #[serde(deserialize_with = "units::size")]
    pub output: u64,
    /// Logs, progress, stdout and stderr per call; the rest is dropped. Default: 16 MiB.
    #[serde(deserialize_with = "units::size")]
    pub log: u64,
    /// Handles of any kind held at once. Default: 4,096.
    pub handles: u32,
    /// Processes, terminals, watchers, readers, writers, cells, requests and claims open at once. Default: 64.
    pub streams: u32,
    /// Decisions asked of the policy per call, which bounds the audit trail. Default: 100,000.
    pub actions: u32,
    /// Bytes written to each host folder in the instance's life. Default: 1 GiB.
    #[serde(deserialize_with = "units::size")]
    pub folder_writes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            cpu_time: Duration::from_mins(1),
            call_time: Duration::from_mins(10),
            output: 8 << 20,
            log: 16 << 20,
            handles: 4096,
            streams: 64,
            actions: 100_000,
            folder_writes: 1 << 30,
        }
    }
}

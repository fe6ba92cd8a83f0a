//! Whether a policy grants something and, if not, which line would.

use std::{fmt::Display, net::SocketAddr, time::Duration};

use humantime::format_duration;
use sandplug_sandbox::{
    AccountArea, Destination, Failure, FailureKind, Network, Os, Placement, Result, SandboxInfo,
    SandboxPath, SandboxSpec, Size, Timers,
};
use toml::Value;

use super::{AccountGrant, PlatformGrant, PlatformNeed, Policy, SandboxGrant, SharingGrant};
use crate::{
    Capability,
    ownership::{Kind, quota::Usage},
};

/// What an action needs from the policy.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    /// The table for sandboxes, snapshots or volumes.
    Use(Kind),
    /// One that the plugin has not built.
    Template(&'a str),
    Image(&'a str),
    /// All of a new sandbox but its template.
    Spec(&'a SandboxSpec),
    /// A sandbox that exists, or a copy of it. It may have been kept under a wider policy.
    Existing(&'a SandboxInfo),
    /// Room for `count` more sandboxes.
    NewSandboxes {
        count: usize,
        usage: Usage,
    },
    /// One more owned snapshot or volume beside `live` others.
    NewArtifact {
        kind: Kind,
        live: usize,
    },
    /// One more kept thing beside `kept` others.
    Keep {
        kind: Kind,
        kept: usize,
    },
    /// A sandbox that lasts this long from its creation.
    Lifetime(Duration),
    Timers(&'a Timers),
    WakeOnRequest,
    Network(&'a Network),
    Ports,
    PublicPorts,
    Sharing,
    /// A credential that works this long.
    Share(Credential, Duration),
    State,
    Processes,
    Terminals,
    ReadFile(&'a SandboxPath),
    WriteFile(&'a SandboxPath),
    ReadFolder(&'a str),
    WriteFolder(&'a str),
    /// A request to a port of one of its sandboxes.
    Http,
    /// A request to this host and port, before its name is looked up.
    Reach(&'a Destination),
    /// A connection to an address, which it gave itself or by this name.
    Connect(Option<&'a str>, SocketAddr),
    SecretHeader(&'a str),
    Secret(&'a str, Exposure<'a>),
    Function(&'a str),
    Platform(PlatformNeed<'a>),
    /// An area, and whether it is changed.
    Account(AccountArea, bool),
}

/// The ways in which a secret can leave the host.
#[derive(Clone, Copy)]
pub(crate) enum Exposure<'a> {
    Env,
    Placeholder,
    Git,
    GitStore,
    Platform,
    /// The registry's host.
    Registry(&'a str),
}

/// What each key of `[sharing]` grants.
#[derive(Clone, Copy)]
pub(crate) enum Credential {
    FileUrl,
    PortUrl,
    Token,
}

impl Need<'_> {
    /// What the plugin must also have requested.
    pub(crate) fn capability(self) -> Capability {
        match self {
            Self::Use(kind) | Self::NewArtifact { kind, .. } => match kind {
                Kind::Sandbox => Capability::Sandboxes,
                Kind::Snapshot => Capability::Snapshots,
                Kind::Volume => Capability::Volumes,
                Kind::Template => Capability::Templates,
            },
            Self::Image(_) => Capability::Templates,
            Self::Platform(_) => Capability::Platform,
            Self::Account(..) => Capability::Account,
            Self::Spec(_)
            | Self::Template(_)
            | Self::Existing(_)
            | Self::WakeOnRequest
            | Self::NewSandboxes { .. }
            | Self::Lifetime(_)
            | Self::Timers(_)
            | Self::Network(_) => Capability::Sandboxes,
            Self::Keep { .. } => Capability::Kept,
            Self::Ports | Self::PublicPorts => Capability::Ports,
            Self::Sharing | Self::Share(..) => Capability::Sharing,
            Self::State => Capability::State,
            Self::Processes => Capability::Processes,
            Self::Terminals => Capability::Terminals,
            Self::ReadFile(_) => Capability::FilesRead,
            Self::WriteFile(_) => Capability::FilesWrite,
            Self::ReadFolder(name) => Capability::FoldersRead(Some(name.into())),
            Self::WriteFolder(name) => Capability::FoldersWrite(Some(name.into())),
            Self::Http | Self::Reach(_) | Self::Connect(..) => Capability::Http,
            Self::SecretHeader(name) | Self::Secret(name, _) => {
                Capability::Secrets(Some(name.into()))
            }
            Self::Function(name) => Capability::Functions(Some(name.into())),
        }
    }
}

impl Policy {
    pub(crate) fn decide(&self, need: Need<'_>) -> Result<()> {
        let sandboxes =
            || self.sandboxes.as_ref().ok_or_else(|| absent("sandboxes", "use sandboxes"));
        let sharing = || self.sharing.as_ref().ok_or_else(|| absent("sharing", "share a sandbox"));
        match need {
            Need::Use(kind) => self.max_live(kind).map(drop),
            Need::Template(name) => decide_name(
                "sandboxes.templates",
                "use the template",
                &sandboxes()?.templates,
                name,
            ),
            Need::Image(image) => self.decide_image(image),
            Need::Platform(need) => self.decide_platform(need),
            Need::Account(area, writes) => self.decide_account(area, writes),
            Need::Spec(spec) => sandboxes()?.decide(spec),
            Need::Existing(info) => sandboxes()?.decide_existing(info),
            Need::WakeOnRequest => sandboxes()?.decide_waking(),
            Need::NewSandboxes { count, usage } => sandboxes()?.decide_room(count, usage),
            Need::NewArtifact { kind, live } if live < self.max_live(kind)? as usize => Ok(()),
            Need::NewArtifact { kind, live } => {
                let act = format!("create a {} when it already has {live}", kind.as_str());
                Err(needs_line(&format!("{}.max-live", kind.plural()), act, &number(live + 1)))
            }
            Need::Keep { .. } if self.kept.is_none() => Err(absent("kept", "keep anything")),
            Need::Keep { kind, kept } if kept < self.max_kept(kind) as usize => Ok(()),
            Need::Keep { kind, kept } => Err(too_many_kept(kind, kept)),
            Need::Timers(timers) => sandboxes()?.decide_timers(timers),
            Need::Network(network) => sandboxes()?.decide_network(network),
            Need::Ports | Need::PublicPorts if self.ports.is_none() => {
                Err(absent("ports", "reach a sandbox's ports"))
            }
            Need::Ports | Need::SecretHeader(_) => Ok(()),
            Need::PublicPorts if self.ports.as_ref().is_some_and(|ports| ports.public) => Ok(()),
            Need::PublicPorts => Err(needs_line("ports.public", "make ports public", &true.into())),
            Need::Sharing => sharing().map(drop),
            Need::Share(credential, lifetime) => sharing()?.decide(credential, lifetime),
            Need::State if self.state.is_some() => Ok(()),
            Need::State => Err(absent("state", "keep state")),
            Need::Lifetime(lifetime) => sandboxes()?.decide_lifetime(lifetime),
            Need::Processes if self.processes => Ok(()),
            Need::Processes => Err(absent("processes", "run commands")),
            Need::Terminals if self.terminals => Ok(()),
            Need::Terminals => Err(absent("terminals", "use terminals")),
            Need::ReadFile(path) => decide_path("files.read", "read", &self.file_reads, path),
            Need::WriteFile(path) => decide_path("files.write", "write", &self.file_writes, path),
            Need::ReadFolder(name) => {
                decide_name("folders.read", "read the folder", &self.folder_reads, name)
            }
            Need::WriteFolder(name) => {
                decide_name("folders.write", "write to the folder", &self.folder_writes, name)
            }
            Need::Http if self.http.is_some() => Ok(()),
            Need::Http => Err(absent("http", "send requests")),
            Need::Reach(server) => self.decide_server(server),
            Need::Connect(name, address) => self.decide_address(name, address),
            Need::Secret(name, exposure) => self.decide_secret(name, exposure),
            Need::Function(name) => decide_name("functions.allow", "call", &self.functions, name),
        }
    }

    /// Whether it grants any of a capability. A tool that needs one that it does not can never work.
    pub fn grants_any(&self, capability: &Capability) -> bool {
        let is_it = |name: &String| capability.name().is_none_or(|wanted| wanted == name);
        match capability {
            Capability::Sandboxes => self.sandboxes.is_some(),
            Capability::Processes => self.processes,
            Capability::Terminals => self.terminals,
            Capability::Snapshots => self.snapshots.is_some(),
            Capability::Volumes => self.volumes.is_some(),
            Capability::Ports => self.ports.is_some(),
            Capability::Sharing => self.sharing.is_some(),
            Capability::Kept => self.kept.is_some(),
            Capability::State => self.state.is_some(),
            Capability::FilesRead => !self.file_reads.is_empty(),
            Capability::FilesWrite => !self.file_writes.is_empty(),
            Capability::FoldersRead(_) => self.folder_reads.iter().any(is_it),
            Capability::FoldersWrite(_) => self.folder_writes.iter().any(is_it),
            Capability::Templates => self.templates.is_some(),
            Capability::Platform => self.platform != PlatformGrant::default(),
            Capability::Account => self.account != AccountGrant::default(),
            Capability::Http => self.http.is_some(),
            Capability::Secrets(_) => self.secrets.keys().any(is_it),
            Capability::Functions(_) => self.functions.iter().any(is_it),
        }
    }

    /// Why a sandbox was refused a destination, and what would grant it.
    pub(crate) fn explain_refusal(&self, destination: &Destination) -> String {
        let mut wanted = self.network();
        if let Some(rule) = wanted.deny.iter().find(|rule| rule.matches(destination)) {
            return format!(
                "may not let a sandbox reach `{destination}`: `sandboxes.network-deny` has `{rule}`"
            );
        }
        wanted.allow = vec![destination.clone()];
        match self.decide(Need::Network(&wanted)) {
            Err(denial) => denial.message().into(),
            // Its rules are narrower than the policy's, or the address is the host's own.
            Ok(()) => format!("the sandbox's own network rules need `{destination}`"),
        }
    }

    fn max_live(&self, kind: Kind) -> Result<u32> {
        let most = match kind {
            Kind::Sandbox => self.sandboxes.as_ref().map(|grant| grant.max_live),
            Kind::Snapshot => self.snapshots.as_ref().map(|grant| grant.max_live),
            Kind::Volume => self.volumes.as_ref().map(|grant| grant.max_live),
            Kind::Template => self.templates.as_ref().map(|grant| grant.max_live),
        };
        most.ok_or_else(|| absent(kind.plural(), &format!("use {}", kind.plural())))
    }
}

impl SandboxGrant {
    fn decide(&self, spec: &SandboxSpec) -> Result<()> {
        self.decide_lifetime(spec.lifetime)?;
        self.decide_timers(&spec.timers)?;
        self.decide_network(&spec.network)?;
        self.decide_placement(&spec.placement)?;
        let is_over = |it: &Ceiling| it.size.is_some_and(|size| size > it.most.unwrap_or(0));
        let exceeded = self.ceilings(&spec.size).into_iter().find(is_over);
        exceeded.map_or(Ok(()), |ceiling| Err(ceiling.denial("create a sandbox of that size")))
    }

    fn ceilings(&self, size: &Size) -> [Ceiling; 3] {
        [
            ("sandboxes.max-cpus", size.cpus, self.max_cpus, None),
            ("sandboxes.max-memory", size.memory_mib, self.max_memory_mib, Some("MiB")),
            ("sandboxes.max-disk", size.disk_mib, self.max_disk_mib, Some("MiB")),
        ]
        .map(|(key, size, most, unit)| Ceiling { key, size, most, unit })
    }

    fn decide_placement(&self, placement: &Placement) -> Result<()> {
        if let Some(region) = &placement.region {
            decide_name("sandboxes.regions", "use the region", &self.regions, region)?;
        }
        if placement.gpus > self.max_gpus {
            let act = "create a sandbox with that many GPUs";
            return Err(needs_line("sandboxes.max-gpus", act, &placement.gpus.into()));
        }
        if placement.os != Os::Linux && !self.macos {
            return Err(needs_line("sandboxes.macos", "create a macOS sandbox", &true.into()));
        }
        Ok(())
    }

    fn decide_existing(&self, info: &SandboxInfo) -> Result<()> {
        let is_over = |it: &Ceiling| it.most.is_some_and(|most| it.size.is_none_or(|it| it > most));
        if let Some(ceiling) = self.ceilings(&info.size).into_iter().find(is_over) {
            return Err(ceiling.denial("use a sandbox of that size"));
        }
        let mut placement = info.placement.clone();
        // With no list, the region is the provider's choice. With one, it must be known.
        placement.region = (!self.regions.is_empty())
            .then(|| placement.region.take().unwrap_or_else(|| "unknown".into()));
        self.decide_placement(&placement)
    }

    fn decide_room(&self, count: usize, usage: Usage) -> Result<()> {
        let Usage { live, created_this_minute: recent } = usage;
        let new = if count == 1 { "a sandbox".into() } else { format!("{count} sandboxes") };
        if live + count > self.max_live as usize {
            let act = format!("create {new} when it already has {live}");
            return Err(needs_line("sandboxes.max-live", act, &number(live + count)));
        }
        if recent + count > self.max_creates_per_minute as usize {
            let act = format!("create {new} after creating {recent} in the last minute");
            let key = "sandboxes.max-creates-per-minute";
            return Err(needs_line(key, act, &number(recent + count)));
        }
        Ok(())
    }

    fn decide_timers(&self, timers: &Timers) -> Result<()> {
        if timers.wake_on_request == Some(true) {
            self.decide_waking()?;
        }
        timers.retention.map_or(Ok(()), |retention| self.decide_lifetime(retention))
    }

    fn decide_waking(&self) -> Result<()> {
        let denial =
            || needs_line("sandboxes.wake-on-request", "let requests wake a sandbox", &true.into());
        self.wake_on_request.then_some(()).ok_or_else(denial)
    }

    fn decide_network(&self, network: &Network) -> Result<()> {
        let is_granted = |rule: &&_| self.network.iter().any(|granted| granted.covers(rule));
        let Some(rule) = network.allow.iter().find(|rule| !is_granted(rule)) else { return Ok(()) };
        let wanted: Vec<_> = self.network.iter().chain([rule]).map(ToString::to_string).collect();
        let act = format_args!("let a sandbox reach `{rule}`");
        Err(needs_line("sandboxes.network", act, &wanted.into()))
    }

    fn decide_lifetime(&self, lifetime: Duration) -> Result<()> {
        if lifetime <= self.max_lifetime {
            return Ok(());
        }
        let act = format!("keep a sandbox for more than {}", format_duration(self.max_lifetime));
        Err(needs_line(
            "sandboxes.max-lifetime",
            act,
            &format_duration(lifetime).to_string().into(),
        ))
    }
}

/// One measure of a sandbox's size, beside the most that the policy gives.
struct Ceiling {
    key: &'static str,
    size: Option<u32>,
    most: Option<u32>,
    unit: Option<&'static str>,
}

impl Ceiling {
    fn denial(&self, act: &str) -> Failure {
        let Self { key, size, unit, .. } = *self;
        let Some(size) = size else {
            let message = format!(
                "may not {act}: the policy sets `{key}`, but the sandbox has no such limit"
            );
            return Failure::new(FailureKind::Denied, format!("policy.{key}"), message);
        };
        needs_line(key, act, &unit.map_or(size.into(), |unit| format!("{size}{unit}").into()))
    }
}

impl SharingGrant {
    fn decide(&self, credential: Credential, lifetime: Duration) -> Result<()> {
        let (is_granted, key, act) = match credential {
            Credential::FileUrl => (self.files, "sharing.files", "sign a URL for a file"),
            Credential::PortUrl => (self.ports, "sharing.ports", "sign a URL for a port"),
            Credential::Token => (self.tokens, "sharing.tokens", "make an access token"),
        };
        if !is_granted {
            return Err(needs_line(key, act, &true.into()));
        }
        if lifetime > self.max_lifetime {
            let act = format!("share for more than {}", format_duration(self.max_lifetime));
            let wanted = format_duration(lifetime).to_string();
            return Err(needs_line("sharing.max-lifetime", act, &wanted.into()));
        }
        Ok(())
    }
}

pub(crate) fn too_many_kept(kind: Kind, kept: usize) -> Failure {
    let others = if kept == 0 { String::new() } else { format!(" when it already keeps {kept}") };
    let act = format_args!("keep a {}{others}", kind.as_str());
    needs_line(&format!("kept.{}", kind.plural()), act, &number(kept + 1))
}

fn number(count: usize) -> Value {
    u32::try_from(count).unwrap_or(u32::MAX).into()
}

fn decide_path(key: &str, verb: &str, roots: &[SandboxPath], path: &SandboxPath) -> Result<()> {
    if roots.iter().any(|root| path.relative_to(root).is_some()) {
        return Ok(());
    }
    let wanted: Vec<_> = roots.iter().chain([path]).map(SandboxPath::as_str).collect();
    Err(needs_line(key, format_args!("{verb} {path}"), &wanted.into()))
}

pub(super) fn decide_name(key: &str, verb: &str, granted: &[String], name: &str) -> Result<()> {
    if granted.iter().any(|granted| granted == name) {
        return Ok(());
    }
    let name = format!("{name:.200}");
    let wanted: Vec<_> = granted.iter().chain([&name]).map(String::as_str).collect();
    Err(needs_line(key, format_args!("{verb} `{name}`"), &wanted.into()))
}

fn absent(table: &str, act: &str) -> Failure {
    let message = format!("may not {act}: the policy needs the line `[{table}]`");
    Failure::new(FailureKind::Denied, format!("policy.{table}"), message)
}

pub(super) fn needs_line(key: &str, act: impl Display, value: &Value) -> Failure {
    let (table, name) = key.split_once('.').unwrap_or_default();
    let message = format!(
        "may not {act}: `{key}` does not allow it; the policy needs `{name} = {value}` under `[{table}]`"
    );
    Failure::new(FailureKind::Denied, format!("policy.{key}"), message)
}

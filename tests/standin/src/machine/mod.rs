//! Local sandboxes, each with an agent that makes system calls inside it.
//!
//! The local provider's own commands are kinder than a platform's: it signals
//! whole trees, and reports an exit while the pipes are still open. So it only
//! starts the agent, which hands over the raw pipes, terminals and files.

mod agent;
mod entry;
mod family;
mod guest;
mod public;
mod storage;
mod stream;

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sandplug_local::Local;
use sandplug_sandbox::{Home, Network, Provider, Result, Sandbox, SandboxSpec, Telemetry, Timers};
use tempfile::TempDir;

pub(crate) use self::{
    agent::{Agent, Launch},
    entry::Entry,
    family::ProcessTable,
    guest::Guest,
    public::PublicServers,
    stream::Stream,
};

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent"));
const MAX_PROCESSES: u32 = 16_384;
/// How long a sandbox outlives its stated end if the stand-in dies without destroying it.
const GRACE: Duration = Duration::from_mins(1);
/// Likewise for one that rests, and so has no stated end.
const LONGEST_REST: Duration = Duration::from_hours(3);

/// One of a sandbox's two users, who share a uid on the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum User {
    Default,
    Root,
}

impl User {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Default, Self::Root].into_iter().find(|user| user.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        if self == Self::Root { "root" } else { "user" }
    }

    pub(crate) fn home(self) -> &'static str {
        if self == Self::Root { "/root" } else { "/home/user" }
    }
}

/// Makes machines.
pub(crate) struct Machines {
    local: Local,
    /// Holds the agent and its sockets, and is shown to every sandbox.
    shared: TempDir,
    /// Starts the names of its snapshots and volumes, since a home may be shared.
    prefix: String,
    _temporary_home: Option<TempDir>,
}

impl Machines {
    pub(crate) fn new(home: Option<Home>) -> io::Result<Self> {
        // Each running command costs up to four descriptors here.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

        // Short enough for a socket's path, and out of the way of tests that use /tmp.
        let shared = TempDir::with_prefix_in("sandplug-standin-", "/var/tmp")?;
        let program = shared.path().join("agent");
        fs::write(&program, AGENT)?;
        fs::set_permissions(&program, Permissions::from_mode(0o755))?;
        // Sandboxes may run under another uid, which must reach a socket but not list them.
        fs::set_permissions(&shared, Permissions::from_mode(0o711))?;

        let (home, temporary_home) = if let Some(home) = home {
            (home, None)
        } else {
            let folder = TempDir::with_prefix("sandplug-standin-")?;
            (Home::at(&folder), Some(folder))
        };
        let local = Local::builder().home(home).read_only(shared.path());
        let local = local.max_processes(MAX_PROCESSES).build().map_err(io::Error::other)?;
        let prefix = format!("standin-{:016x}-", fastrand::u64(..));
        Ok(Self { local, shared, prefix, _temporary_home: temporary_home })
    }

    /// Ending it after `spec.lifetime` is up to the caller.
    pub(crate) async fn create(&self, mut spec: SandboxSpec) -> Result<Machine> {
        spec.lifetime += GRACE;
        if let Some(name) = spec.snapshot.take_if(|image| image.starts_with(&self.prefix)) {
            spec.template = name;
        }
        let sandbox = self.local.create(&spec).await?;
        Ok(Machine { sandbox, shared: self.shared.path().to_owned() })
    }
}

/// A local sandbox.
pub(crate) struct Machine {
    sandbox: Arc<dyn Sandbox>,
    shared: PathBuf,
}

impl Machine {
    /// Starts the agent, after a create or a stop.
    pub(crate) async fn boot(&self) -> io::Result<Guest> {
        Guest::start(Arc::clone(&self.sandbox), self.shared.clone()).await
    }

    /// Freezes its processes, or ends them.
    pub(crate) async fn rest(&self, keep_memory: bool) -> Result<()> {
        let (lifecycle, mut backstop) = (self.sandbox.lifecycle()?, Timers::default());
        backstop.retention = Some(LONGEST_REST);
        lifecycle.set_timers(&backstop).await?;
        if keep_memory { lifecycle.pause().await } else { lifecycle.stop().await }
    }

    pub(crate) async fn resume(&self, lifetime: Duration) -> Result<()> {
        self.sandbox.lifecycle()?.resume(lifetime + GRACE).await
    }

    pub(crate) async fn set_rules(&self, rules: &Network) -> Result<()> {
        self.sandbox.egress()?.set_rules(rules).await
    }

    pub(crate) fn telemetry(&self) -> Result<&dyn Telemetry> {
        self.sandbox.telemetry()
    }

    /// Moves the backstop. Ending it on time is up to the caller.
    pub(crate) async fn expect_end_in(&self, lifetime: Duration) {
        // It fails only for a sandbox that has ended.
        let _ = self.sandbox.set_lifetime(lifetime + GRACE).await;
    }

    pub(crate) async fn destroy(&self) {
        if let Err(failure) = self.sandbox.destroy().await {
            eprintln!("sandplug-standin: {failure}");
        }
    }
}

//! Creating, finding and ending sandboxes.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    Command, Failure, Files, Process, ProcessInfo, SandboxOptions,
    host::{processes, sandboxes, terminals},
    time::{moment, seconds},
};

/// Who runs the sandboxes, such as `local`.
pub fn provider() -> String {
    sandboxes::provider()
}

/// Whether the provider has a feature, such as `files.watch`.
pub fn supports(feature: &str) -> bool {
    sandboxes::supports(feature)
}

/// A Linux machine. Once it has ended, using it fails as `gone`.
///
/// Dropping this handle ends nothing. Closing the instance destroys the sandbox, unless
/// it is kept or lent. Clones are handles to the same sandbox.
#[derive(Clone, Debug)]
pub struct Sandbox(pub(crate) Arc<sandboxes::Sandbox>);

impl Sandbox {
    /// Creates a sandbox with the policy's first template and default lifetime.
    pub fn create() -> Result<Self, Failure> {
        Self::options().create()
    }

    /// Settings for a new sandbox, starting from those of [`create`](Self::create).
    pub fn options() -> SandboxOptions {
        SandboxOptions::default()
    }

    /// Finds a sandbox that the instance owns or was lent, or that its scope keeps.
    ///
    /// Any other id is `not-found`.
    pub fn open(id: &str) -> Result<Self, Failure> {
        Ok(Self::new(sandboxes::open(id)?))
    }

    /// The sandbox that the embedder lent under this name, if it did.
    ///
    /// The plugin can work in it, but cannot end it, put it to rest, fork, share or change it.
    pub fn lent(name: &str) -> Result<Option<Self>, Failure> {
        Ok(sandboxes::lent(name)?.map(Self::new))
    }

    pub(crate) fn new(handle: sandboxes::Sandbox) -> Self {
        Self(handle.into())
    }

    /// The id that [`open`](Self::open) takes.
    pub fn id(&self) -> String {
        self.0.id()
    }

    /// Asks the provider about it.
    pub fn info(&self) -> Result<SandboxInfo, Failure> {
        Ok(SandboxInfo::new(&self.0.info()?))
    }

    /// Moves its timeout to this long from now, within `sandboxes.max-lifetime` of its creation.
    pub fn set_lifetime(&self, lifetime: Duration) -> Result<(), Failure> {
        Ok(self.0.set_lifetime_seconds(seconds(lifetime))?)
    }

    /// Ends it, with its processes and files. Succeeds if it has already ended.
    ///
    /// A kept one frees its key, and a lent one fails as `sandbox.lent`.
    pub fn destroy(&self) -> Result<(), Failure> {
        Ok(self.0.destroy()?)
    }

    /// Prepares to run a program, found on the `PATH`. One that does not exist exits with 127.
    pub fn command(&self, program: impl Into<String>) -> Command {
        Command::program(self.clone(), program.into())
    }

    /// Prepares to run a script in `bash`.
    pub fn shell(&self, script: impl Into<String>) -> Command {
        Command::script(self.clone(), script.into())
    }

    /// The running processes that commands started.
    pub fn processes(&self) -> Result<Vec<ProcessInfo>, Failure> {
        Ok(processes::list_processes(&self.0)?)
    }

    /// Connects to a running process, for its output from now on.
    pub fn attach(&self, id: &str) -> Result<Process, Failure> {
        Ok(Process::new(processes::attach(&self.0, id)?))
    }

    /// Connects to a process, running or ended, for its output from the start.
    ///
    /// What the provider no longer has is [interrupted](crate::ProcessEvent::Interrupted).
    pub fn replay(&self, id: &str) -> Result<Process, Failure> {
        Ok(Process::new(processes::replay(&self.0, id)?))
    }

    /// Kills a process, and discards its output. Succeeds if there is none.
    pub fn forget(&self, id: &str) -> Result<(), Failure> {
        Ok(processes::forget(&self.0, id)?)
    }

    /// The running terminals.
    pub fn terminals(&self) -> Result<Vec<ProcessInfo>, Failure> {
        Ok(terminals::list_terminals(&self.0)?)
    }

    /// Connects to a running terminal, for its output from now on.
    pub fn attach_terminal(&self, id: &str) -> Result<Process, Failure> {
        Ok(Process::new(terminals::attach(&self.0, id)?))
    }

    /// Its files, as `user`.
    pub fn files(&self) -> Files {
        Files::new(self)
    }

    /// Its files, as another user, who also owns what is created.
    pub fn files_as(&self, user: &str) -> Files {
        let files = self.files();
        files.0.set_user(user);
        files
    }
}

/// What was true of a sandbox when it was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SandboxInfo {
    /// The id that [`Sandbox::open`] takes.
    pub id: String,
    /// What it was started from.
    pub template: String,
    /// From an open set: `running`, `paused`, `stopped`, or the provider's own word.
    pub state: String,
    /// Its labels, without the reserved ones.
    pub labels: BTreeMap<String, String>,
    /// When it was created.
    pub created_at: SystemTime,
    /// When its timeout comes or, if it rests, when the provider will end it, if ever.
    pub expires_at: Option<SystemTime>,
    /// Its processors, where they are capped.
    pub cpus: Option<u32>,
    /// Its memory, where that is capped.
    pub memory_mib: Option<u32>,
    /// Its disk, where that is capped.
    pub disk_mib: Option<u32>,
    /// Its region, where the provider has regions.
    pub region: Option<String>,
    /// Whether the provider may take its capacity back.
    pub spot: bool,
    /// Whether it has no lasting disk.
    pub ephemeral: bool,
    /// How many GPUs it has.
    pub gpus: u32,
    /// Their type, if it is known.
    pub gpu_type: Option<String>,
    /// From an open set: `linux`, `macos`.
    pub os: String,
}

impl SandboxInfo {
    pub(crate) fn new(info: &sandboxes::SandboxInfo) -> Self {
        Self {
            id: info.id(),
            template: info.template(),
            state: info.state(),
            labels: info.labels().into_iter().collect(),
            created_at: moment(info.created_at_millis()),
            expires_at: info.expires_at_millis().map(moment),
            cpus: info.cpus(),
            memory_mib: info.memory_mib(),
            disk_mib: info.disk_mib(),
            region: info.region(),
            spot: info.spot(),
            ephemeral: info.ephemeral(),
            gpus: info.gpus(),
            gpu_type: info.gpu_type(),
            os: info.os(),
        }
    }
}

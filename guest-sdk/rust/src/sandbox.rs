//! Creating, finding and ending sandboxes.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    Command, Failure, Files, Process, ProcessInfo, Waitable,
    host::{processes, sandboxes, terminals},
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
/// The instance owns it: dropping this handle ends nothing, and closing the
/// instance destroys it. Clones are handles to the same sandbox.
#[derive(Clone, Debug)]
pub struct Sandbox(pub(crate) Arc<sandboxes::Sandbox>);

impl Sandbox {
    /// Creates a sandbox with the policy's first template and longest lifetime.
    pub fn create() -> Result<Self, Failure> {
        Self::options().create()
    }

    /// Settings for a new sandbox, starting from those of [`create`](Self::create).
    pub fn options() -> SandboxOptions {
        SandboxOptions::default()
    }

    /// Finds one of this instance's sandboxes. Any other id is `not-found`.
    pub fn open(id: &str) -> Result<Self, Failure> {
        Ok(Self(sandboxes::open(id)?.into()))
    }

    /// This instance's live sandboxes that carry all of `labels`, oldest first.
    pub fn list(labels: &[(&str, &str)]) -> Result<Vec<SandboxInfo>, Failure> {
        let labels: Vec<_> = labels.iter().map(|&(k, v)| (k.to_owned(), v.to_owned())).collect();
        Ok(sandboxes::list_sandboxes(&labels)?.iter().map(SandboxInfo::new).collect())
    }

    /// The id that [`open`](Self::open) takes.
    pub fn id(&self) -> String {
        self.0.id()
    }

    /// Asks the provider about it.
    pub fn info(&self) -> Result<SandboxInfo, Failure> {
        Ok(SandboxInfo::new(&self.0.info()?))
    }

    /// Makes it end this long from now, within `sandboxes.max-lifetime` of its creation.
    pub fn set_lifetime(&self, lifetime: Duration) -> Result<(), Failure> {
        Ok(self.0.set_lifetime_seconds(seconds(lifetime))?)
    }

    /// Ends it, with its processes and files. Succeeds if it has already ended.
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

/// Settings for a new sandbox. One that the provider cannot honour fails as `unsupported`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SandboxOptions {
    template: Option<String>,
    env: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    lifetime: Option<Duration>,
    cpus: Option<u32>,
    memory_mib: Option<u32>,
    disk_mib: Option<u32>,
}

impl SandboxOptions {
    /// What to start from. Default: the first of `sandboxes.templates`.
    pub fn template(self, template: impl Into<String>) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    /// Sets an environment variable for every command.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets a label. Names that start with `sandplug` are reserved.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// When the provider ends the sandbox. Default: `sandboxes.max-lifetime`.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Needs `sandboxes.max-cpus`. Default: the template's.
    pub fn cpus(self, count: u32) -> Self {
        Self { cpus: Some(count), ..self }
    }

    /// Needs `sandboxes.max-memory`. Default: the template's.
    pub fn memory_mib(self, mib: u32) -> Self {
        Self { memory_mib: Some(mib), ..self }
    }

    /// Needs `sandboxes.max-disk`. Default: the template's.
    pub fn disk_mib(self, mib: u32) -> Self {
        Self { disk_mib: Some(mib), ..self }
    }

    /// Creates a sandbox and waits until it runs.
    pub fn create(&self) -> Result<Sandbox, Failure> {
        Ok(Sandbox(sandboxes::create(self.to_wit())?.into()))
    }

    /// Starts to create a sandbox, so that several can be on their way at once.
    pub fn start(&self) -> Result<PendingSandbox, Failure> {
        Ok(PendingSandbox(sandboxes::start_create(self.to_wit())?))
    }

    fn to_wit(&self) -> sandboxes::SandboxOptions {
        let options = sandboxes::SandboxOptions::new();
        if let Some(template) = &self.template {
            options.set_template(template);
        }
        for (name, value) in &self.env {
            options.set_env(name, value);
        }
        for (name, value) in &self.labels {
            options.set_label(name, value);
        }
        if let Some(lifetime) = self.lifetime {
            options.set_lifetime_seconds(seconds(lifetime));
        }
        if let Some(count) = self.cpus {
            options.set_cpus(count);
        }
        if let Some(mib) = self.memory_mib {
            options.set_memory_mib(mib);
        }
        if let Some(mib) = self.disk_mib {
            options.set_disk_mib(mib);
        }
        options
    }
}

/// A sandbox that is being created.
#[derive(Debug)]
pub struct PendingSandbox(sandboxes::PendingSandbox);

impl PendingSandbox {
    /// Ready when [`finish`](Self::finish) would not wait.
    pub fn subscribe(&self) -> Waitable {
        Waitable(self.0.subscribe())
    }

    /// Waits for the sandbox, or for the reason that there is none.
    pub fn finish(self) -> Result<Sandbox, Failure> {
        Ok(Sandbox(self.0.finish()?.into()))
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
    /// From an open set: `running`, `paused`, or the provider's own word.
    pub state: String,
    /// Its labels, without the reserved ones.
    pub labels: BTreeMap<String, String>,
    /// When it was created.
    pub created_at: SystemTime,
    /// When the provider will end it.
    pub expires_at: SystemTime,
    /// Its processors, where they are capped.
    pub cpus: Option<u32>,
    /// Its memory, where that is capped.
    pub memory_mib: Option<u32>,
    /// Its disk, where that is capped.
    pub disk_mib: Option<u32>,
}

impl SandboxInfo {
    fn new(info: &sandboxes::SandboxInfo) -> Self {
        let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        Self {
            id: info.id(),
            template: info.template(),
            state: info.state(),
            labels: info.labels().into_iter().collect(),
            created_at: time(info.created_at_millis()),
            expires_at: time(info.expires_at_millis()),
            cpus: info.cpus(),
            memory_mib: info.memory_mib(),
            disk_mib: info.disk_mib(),
        }
    }
}

fn seconds(duration: Duration) -> u32 {
    duration.as_millis().div_ceil(1000).try_into().unwrap_or(u32::MAX)
}

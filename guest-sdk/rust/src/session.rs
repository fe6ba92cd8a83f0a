//! Shell sessions: scripts that share a working folder, variables and functions.

use std::collections::BTreeMap;

use crate::{Command, Failure, Output, Process, Sandbox, host::sessions};

impl Sandbox {
    /// Opens a bash session in `/home/user`.
    pub fn open_session(&self) -> Result<Session, Failure> {
        self.open_session_with(&SessionOptions::default())
    }

    /// Opens a bash session with a folder or variables of its own.
    pub fn open_session_with(&self, options: &SessionOptions) -> Result<Session, Failure> {
        Ok(self.session(sessions::open_session(&self.0, options.to_wit())?))
    }

    /// The session with this id. If it is not open, its scripts fail as `session.not-found`.
    pub fn session(&self, id: impl Into<String>) -> Session {
        Session { sandbox: self.clone(), id: id.into() }
    }
}

/// A bash whose scripts run in order, and share its working folder, variables and functions.
///
/// It lasts through a pause. A stop may end it, and so may `exit` or a script that is killed.
/// Dropping this handle ends nothing.
///
/// ```no_run
/// # fn example(sandbox: sandplug_guest::Sandbox) -> sandplug_guest::Result<()> {
/// let session = sandbox.open_session()?;
/// session.run("cd project && source .venv/bin/activate")?;
/// let tests = session.run("pytest")?;
/// session.close()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Session {
    sandbox: Sandbox,
    id: String,
}

impl Session {
    /// The id that [`Sandbox::session`] takes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Runs a script to its end. A non-zero exit is a result, not a failure.
    pub fn run(&self, script: impl Into<String>) -> Result<Output, Failure> {
        self.shell(script).output()
    }

    /// Starts a script, which runs after those that came before it.
    pub fn spawn(&self, script: impl Into<String>) -> Result<Process, Failure> {
        self.shell(script).spawn()
    }

    /// Prepares a script, to give it a timeout or to show its output live.
    ///
    /// A shell, variables, folder, user or input of its own fail as `command.invalid`.
    pub fn shell(&self, script: impl Into<String>) -> Command {
        self.sandbox.shell(script).in_session(self.id.clone())
    }

    /// Ends it, and kills its running scripts. Succeeds if it has already ended.
    pub fn close(&self) -> Result<(), Failure> {
        Ok(sessions::close_session(&self.sandbox.0, &self.id)?)
    }
}

/// Settings for a new session.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionOptions {
    cwd: Option<String>,
    env: BTreeMap<String, String>,
}

impl SessionOptions {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where it starts. Default: `/home/user`.
    pub fn current_dir(self, path: impl Into<String>) -> Self {
        Self { cwd: Some(path.into()), ..self }
    }

    /// Sets an environment variable, over the sandbox's own.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    fn to_wit(&self) -> sessions::SessionOptions {
        let options = sessions::SessionOptions::new();
        if let Some(path) = &self.cwd {
            options.set_cwd(path);
        }
        for (name, value) in &self.env {
            options.set_env(name, value);
        }
        options
    }
}

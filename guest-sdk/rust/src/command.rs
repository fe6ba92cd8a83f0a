//! What to run in a sandbox, and how.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    ExitStatus, Failure, Output, Process, Sandbox,
    host::{processes, terminals},
    live,
    time::millis,
};

/// A command, built as with [`std::process::Command`], from [`Sandbox::command`] or [`Sandbox::shell`].
///
/// It can be run any number of times. A non-zero exit is a result, not a failure.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    sandbox: Sandbox,
    program: Program,
    args: Vec<String>,
    shell: Option<String>,
    login: Option<bool>,
    env: BTreeMap<String, String>,
    secret_env: BTreeMap<String, String>,
    cwd: Option<String>,
    user: Option<String>,
    stdin: Stdin,
    timeout: Option<Duration>,
    max_output: Option<u32>,
    retain: bool,
    session: Option<String>,
}

#[derive(Clone, Debug)]
enum Program {
    Named(String),
    Script(String),
}

#[derive(Clone, Debug)]
enum Stdin {
    Empty,
    Bytes(Vec<u8>),
    Open,
}

impl Command {
    pub(crate) fn program(sandbox: Sandbox, program: String) -> Self {
        Self::new(sandbox, Program::Named(program))
    }

    pub(crate) fn script(sandbox: Sandbox, script: String) -> Self {
        Self::new(sandbox, Program::Script(script))
    }

    pub(crate) fn in_session(self, id: String) -> Self {
        Self { session: Some(id), ..self }
    }

    fn new(sandbox: Sandbox, program: Program) -> Self {
        Self {
            sandbox,
            program,
            args: Vec::new(),
            shell: None,
            login: None,
            env: BTreeMap::new(),
            secret_env: BTreeMap::new(),
            cwd: None,
            user: None,
            stdin: Stdin::Empty,
            timeout: None,
            max_output: None,
            retain: false,
            session: None,
        }
    }

    /// Adds an argument, which the program gets exactly as it is. Not for scripts.
    pub fn arg(&mut self, arg: impl Into<String>) -> &mut Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Which shell runs the script. Default: `bash`. Only for scripts.
    pub fn shell(&mut self, shell: impl Into<String>) -> &mut Self {
        self.shell = Some(shell.into());
        self
    }

    /// Whether the shell reads the login profile. Default: no. Only for scripts.
    pub fn login(&mut self, login: bool) -> &mut Self {
        self.login = Some(login);
        self
    }

    /// Sets an environment variable, over the sandbox's own.
    pub fn env(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.envs([(name, value)])
    }

    /// Sets several environment variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> &mut Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Sets a variable to the secret of this name, which needs that secret's `env`.
    pub fn secret_env(&mut self, name: impl Into<String>, secret: impl Into<String>) -> &mut Self {
        self.secret_env.insert(name.into(), secret.into());
        self
    }

    /// The working folder. Default: `/home/user`.
    pub fn current_dir(&mut self, path: impl Into<String>) -> &mut Self {
        self.cwd = Some(path.into());
        self
    }

    /// Who runs it. Default: `user`.
    pub fn user(&mut self, user: impl Into<String>) -> &mut Self {
        self.user = Some(user.into());
        self
    }

    /// Sends these bytes to stdin, then closes it. Default: stdin is empty.
    pub fn stdin(&mut self, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.stdin = Stdin::Bytes(bytes.into());
        self
    }

    /// Leaves stdin open, for writing to the [`Process`].
    pub fn stdin_open(&mut self) -> &mut Self {
        self.stdin = Stdin::Open;
        self
    }

    /// Kills the process and its children after this long, attached or not. Default: never.
    pub fn timeout(&mut self, timeout: impl Into<Option<Duration>>) -> &mut Self {
        self.timeout = timeout.into();
        self
    }

    /// How many bytes of unread output the host keeps. Default and ceiling: `limits.output`.
    pub fn max_output(&mut self, bytes: u32) -> &mut Self {
        self.max_output = Some(bytes);
        self
    }

    /// Whether the provider keeps its output for [`Sandbox::replay`] until [`Sandbox::forget`].
    /// Default: only for a while after its end, if at all.
    pub fn retain(&mut self, retain: bool) -> &mut Self {
        self.retain = retain;
        self
    }

    /// Runs it to its end, and returns its output, or as much of the start as is kept.
    ///
    /// Children that it leaves in the background live on.
    pub fn output(&self) -> Result<Output, Failure> {
        Ok(processes::run(&self.sandbox.0, self.to_wit()?)?)
    }

    /// Runs it to its end while showing its output live, as the plugin's own stdout and stderr.
    ///
    /// Returns the last `keep_bytes` of each, since a long job's verdict comes at its end.
    pub fn output_live(&self, keep_bytes: usize) -> Result<Output, Failure> {
        live::show(&self.spawn()?, keep_bytes)
    }

    /// Runs it to its end while showing its output live, and keeps none of it.
    pub fn status(&self) -> Result<ExitStatus, Failure> {
        Ok(self.output_live(0)?.status)
    }

    /// Starts it. It outlives the tool call, unless that is cancelled.
    pub fn spawn(&self) -> Result<Process, Failure> {
        Ok(Process::new(processes::spawn(&self.sandbox.0, self.to_wit()?)?))
    }

    /// Starts it on a new terminal, whose input is always open and whose output is stdout.
    pub fn spawn_terminal(&self, options: TerminalOptions) -> Result<Process, Failure> {
        let terminal = terminals::TerminalOptions::new(options.rows, options.cols);
        terminal.set_raw(options.raw);
        Ok(Process::new(terminals::open(&self.sandbox.0, self.to_wit()?, terminal)?))
    }

    fn to_wit(&self) -> Result<processes::Command, Failure> {
        let command = match &self.program {
            Program::Named(program) => processes::Command::new(program, &self.args),
            Program::Script(script) if self.args.is_empty() => processes::Command::shell(script),
            Program::Script(_) => {
                let message = "a script takes no arguments; pass its data with `env`";
                return Err(Failure::invalid("command.invalid", message));
            }
        };
        if let Some(shell) = &self.shell {
            command.set_shell(shell);
        }
        if let Some(login) = self.login {
            command.set_login(login);
        }
        for (name, value) in &self.env {
            command.set_env(name, value);
        }
        for (name, secret) in &self.secret_env {
            command.set_secret_env(name, secret);
        }
        if let Some(path) = &self.cwd {
            command.set_cwd(path);
        }
        if let Some(user) = &self.user {
            command.set_user(user);
        }
        match &self.stdin {
            Stdin::Empty => {}
            Stdin::Bytes(bytes) => command.set_stdin(bytes),
            Stdin::Open => command.set_stdin_open(),
        }
        if let Some(timeout) = self.timeout {
            command.set_timeout_millis(millis(timeout));
        }
        if let Some(bytes) = self.max_output {
            command.set_max_output_bytes(bytes);
        }
        if self.retain {
            command.set_retain(true);
        }
        if let Some(id) = &self.session {
            command.set_session(id);
        }
        Ok(command)
    }
}

/// Settings for a new terminal.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TerminalOptions {
    rows: u16,
    cols: u16,
    raw: bool,
}

impl TerminalOptions {
    /// A terminal of this size, in characters.
    pub fn new(rows: u16, cols: u16) -> Self {
        Self { rows, cols, raw: false }
    }

    /// Passes bytes unchanged both ways: no echo, line editing or signal keys. Default: no.
    pub fn raw(self, raw: bool) -> Self {
        Self { raw, ..self }
    }
}

//! What to run in a sandbox, and how.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use bytes::Bytes;

use crate::{Failure, Result, SandboxPath};

/// The words by which a script can read the arguments of other processes.
const PROCESS_LISTERS: [&str; 5] = ["cmdline", "pgrep", "pkill", "ps", "pstree"];

/// Linux refuses a longer argument or variable.
const MAX_STRING_BYTES: usize = 128 * 1024 - 1;
/// With the variables, this is inside Linux's usual limit of 2 MiB on the two together.
const MAX_ARGUMENTS_BYTES: usize = 1280 * 1024;
const MAX_VARIABLES_BYTES: usize = 512 * 1024;

/// A program with its arguments, or a script.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Program {
    /// A program, found on the `PATH`, and then its arguments.
    Argv(Vec<String>),
    /// A script for a shell.
    Shell {
        /// The script.
        script: String,
        /// The shell that runs it.
        shell: String,
        /// Whether the shell reads the login profile.
        login: bool,
    },
}

/// What a process reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Stdin {
    /// Nothing: the input has already ended.
    #[default]
    Empty,
    /// These bytes, and then the end.
    Bytes(Bytes),
    /// Whatever [`Process::write`](crate::Process::write) sends.
    Open,
}

/// A terminal's size, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalSize {
    /// Its height.
    pub rows: u16,
    /// Its width.
    pub cols: u16,
}

impl TerminalSize {
    pub(crate) fn check(self) -> Result<()> {
        if self.rows == 0 || self.cols == 0 {
            let message = "a terminal needs at least one row and one column";
            return Err(Failure::invalid("terminal.size", message));
        }
        Ok(())
    }
}

/// Settings for a pseudo-terminal.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Terminal {
    /// Its size at the start.
    pub size: TerminalSize,
    /// Passes bytes unchanged both ways: no echo, line editing or signal keys.
    pub raw: bool,
}

impl Terminal {
    /// An ordinary terminal of this size.
    pub fn new(rows: u16, cols: u16) -> Self {
        Self { size: TerminalSize { rows, cols }, raw: false }
    }

    /// Makes it raw.
    #[must_use]
    pub fn raw(mut self) -> Self {
        self.raw = true;
        self
    }
}

/// What to run, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Command {
    /// What to run.
    pub program: Program,
    /// Environment variables, over the sandbox's own.
    pub env: BTreeMap<String, String>,
    /// The working folder. Default: `/home/user`.
    pub cwd: SandboxPath,
    /// Who runs it, with that user's `HOME`. Default: `user`.
    pub user: Option<String>,
    /// What it reads. A terminal's input is always open.
    pub stdin: Stdin,
    /// When it and its children are killed, attached or not. Default: never.
    pub timeout: Option<Duration>,
    /// The terminal to run it on. Default: pipes.
    pub terminal: Option<Terminal>,
    /// How many bytes of unread output are kept. Default: [`Self::DEFAULT_MAX_OUTPUT`].
    pub max_output: usize,
    /// Whether the provider keeps its output for a [replay](crate::Processes::replay) until it is
    /// [forgotten](crate::Processes::forget). Default: only for a while after its end, if at all.
    pub retain: bool,
    /// The [shell session](crate::Processes::open_session) to run in. Default: none.
    ///
    /// It must then be a plain [script](Self::shell), with no variables, folder, user, input or
    /// terminal of its own.
    pub session: Option<String>,
}

impl Command {
    /// 8 MiB.
    pub const DEFAULT_MAX_OUTPUT: usize = 8 << 20;

    /// Runs the first of `argv` with the rest as its arguments, exactly as they are.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Program::Argv(argv.into_iter().map(Into::into).collect()).into()
    }

    /// Runs a script in `bash`, without the login profile.
    pub fn shell(script: impl Into<String>) -> Self {
        Program::Shell { script: script.into(), shell: "bash".into(), login: false }.into()
    }

    /// Sets an environment variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the working folder.
    #[must_use]
    pub fn cwd(mut self, cwd: SandboxPath) -> Self {
        self.cwd = cwd;
        self
    }

    /// Sets who runs it.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Sets what it reads.
    #[must_use]
    pub fn stdin(mut self, stdin: Stdin) -> Self {
        self.stdin = stdin;
        self
    }

    /// Kills it and its children after this long.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs it on a pseudo-terminal.
    #[must_use]
    pub fn terminal(mut self, terminal: Terminal) -> Self {
        self.terminal = Some(terminal);
        self
    }

    /// Sets how many bytes of unread output are kept.
    #[must_use]
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// Has the provider keep its output until it is forgotten.
    #[must_use]
    pub fn retain(mut self) -> Self {
        self.retain = true;
        self
    }

    /// Runs it in a shell session.
    #[must_use]
    pub fn session(mut self, id: impl Into<String>) -> Self {
        self.session = Some(id.into());
        self
    }

    /// The program and arguments to execute, with a script's shell spelt out.
    pub fn argv(&self) -> Vec<&str> {
        match &self.program {
            Program::Argv(argv) => argv.iter().map(String::as_str).collect(),
            Program::Shell { script, shell, login } => {
                // `--` keeps a script that starts with a dash from being read as options.
                vec![shell, if *login { "-lc" } else { "-c" }, "--", script]
            }
        }
    }

    /// Moves a script that looks for processes to a variable, or it would find its own shell.
    ///
    /// Any other stays an argument: only then does bash become its last command, whose signal shows.
    pub(crate) fn with_script_unlisted(&self) -> Cow<'_, Self> {
        let Program::Shell { script, shell, login } = &self.program else {
            return Cow::Borrowed(self);
        };
        let mut words = script.split(|it: char| !it.is_alphanumeric());
        let is_bourne = matches!(shell.rsplit('/').next(), Some("bash" | "sh"));
        if !is_bourne || !words.any(|word| PROCESS_LISTERS.contains(&word)) {
            return Cow::Borrowed(self);
        }
        let mut moved = self.clone();
        moved.env.insert("SANDPLUG_SCRIPT".into(), script.clone());
        let script = r#"set -- "$SANDPLUG_SCRIPT"; unset SANDPLUG_SCRIPT; eval "shift; $1""#.into();
        moved.program = Program::Shell { script, shell: shell.clone(), login: *login };
        Cow::Owned(moved)
    }

    /// Whether the provider must leave its stdin open.
    pub fn takes_input(&self) -> bool {
        self.terminal.is_some() || !matches!(self.stdin, Stdin::Empty)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |reason: &str| Err(Failure::invalid("command.invalid", reason));
        let argv = self.argv();
        if argv.first().is_none_or(|program| program.is_empty()) {
            return refuse("the command names no program");
        }
        if argv.iter().any(|arg| arg.contains('\0')) {
            return refuse("a command cannot hold a NUL byte; send such data through stdin");
        }
        if !fits_exec(argv.iter().map(|arg| arg.len()), MAX_ARGUMENTS_BYTES) {
            return refuse(
                "a script or an argument must be under 128 KiB, and all together under 1,280 KiB; \
                 write the rest to a file",
            );
        }
        if self.timeout == Some(Duration::ZERO) {
            return refuse("a timeout must be more than zero; leave it out for none");
        }
        if let Some(terminal) = self.terminal {
            terminal.size.check()?;
            if matches!(self.stdin, Stdin::Bytes(_)) {
                return refuse(
                    "a command with a terminal cannot be given its stdin in advance; write to the terminal once it is open",
                );
            }
        }
        if self.session.is_some() && !self.is_plain_script() {
            return refuse(
                "a session runs only plain scripts; set the working folder and the variables when you open the session",
            );
        }
        check_env(&self.env)
    }

    fn is_plain_script(&self) -> bool {
        matches!(&self.program, Program::Shell { shell, login: false, .. } if shell == "bash")
            && self.env.is_empty()
            && self.cwd == SandboxPath::home()
            && self.user.is_none()
            && !self.takes_input()
    }
}

impl From<Program> for Command {
    fn from(program: Program) -> Self {
        Self {
            program,
            env: BTreeMap::new(),
            cwd: SandboxPath::home(),
            user: None,
            stdin: Stdin::Empty,
            timeout: None,
            terminal: None,
            max_output: Self::DEFAULT_MAX_OUTPUT,
            retain: false,
            session: None,
        }
    }
}

/// Refuses variables that no command could be given.
pub fn check_env(env: &BTreeMap<String, String>) -> Result<()> {
    for (name, value) in env {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            let message = format!(
                "cannot set the variable `{name:.64}`: a name cannot be empty or hold `=`, \
                 and neither it nor the value can hold a NUL byte"
            );
            return Err(Failure::invalid("env.invalid", message));
        }
    }
    if !fits_exec(env.iter().map(|(name, value)| name.len() + 1 + value.len()), MAX_VARIABLES_BYTES)
    {
        let message = "a variable must be under 128 KiB, and all together under 512 KiB";
        return Err(Failure::invalid("env.invalid", message));
    }
    Ok(())
}

fn fits_exec(mut lengths: impl Iterator<Item = usize> + Clone, max_total: usize) -> bool {
    // Each string also costs its terminator and a pointer.
    lengths.clone().map(|length| length + 9).sum::<usize>() <= max_total
        && lengths.all(|length| length <= MAX_STRING_BYTES)
}

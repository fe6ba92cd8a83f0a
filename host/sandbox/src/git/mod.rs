//! Git in a sandbox, on any provider that runs commands. The template needs git 2.23 or later.
//!
//! Only git's machine formats are parsed, and no argument is taken for an option or a pattern.
//!
//! ```no_run
//! use sandplug_sandbox::{Result, Sandbox, git::{Git, Transfer}};
//!
//! async fn is_clean(sandbox: &dyn Sandbox, url: &str) -> Result<bool> {
//!     let git = Git::new(sandbox.processes()?, "project".parse()?);
//!     git.clone_from(url, &Transfer::default()).await?;
//!     Ok(git.status().await?.files.is_empty())
//! }
//! ```

mod arguments;
mod branches;
mod changes;
mod config;
mod credential;
mod history;
mod remotes;
mod status;

pub use self::{
    arguments::check_url,
    branches::Branches,
    changes::{CommitSpec, ResetMode, RestoreSpec},
    config::ConfigScope,
    credential::Credential,
    history::{Commit, DiffSpec, LogSpec},
    remotes::{Remote, Transfer},
    status::{FileChange, FileStatus, Status},
};
use crate::{Command, Failure, FailureKind, Output, Processes, Result, SandboxPath};

const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_REASON_BYTES: usize = 2000;
const NOT_INSTALLED: i32 = 127;
/// Nobody is there to answer a prompt, and a read must not hold a lock that a command wants.
const QUIET: [(&str, &str); 5] = [
    ("GIT_ASKPASS", ""),
    ("GIT_EDITOR", "true"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LANGUAGE", "en"),
];

/// The repository at, or above, one folder of a sandbox. Its files are named from its top.
///
/// With none there, a call is `git.no-repository`. A failure with no code of its own is
/// `git.failed`, in git's words.
pub struct Git<'a> {
    processes: &'a dyn Processes,
    folder: SandboxPath,
}

impl<'a> Git<'a> {
    /// Runs nothing yet, so the folder need not exist.
    pub fn new(processes: &'a dyn Processes, folder: SandboxPath) -> Self {
        Self { processes, folder }
    }

    /// Makes the folder a repository. One that is there already is left as it is.
    pub async fn init(&self, initial_branch: Option<&str>, bare: bool) -> Result<()> {
        let branch = initial_branch.map(arguments::name).transpose()?;
        let branch = branch.map(|name| format!("--initial-branch={name}"));
        let mut words = vec!["init", "--quiet"];
        words.extend(branch.as_deref().into_iter().chain(bare.then_some("--bare")));
        words.extend(["--", self.folder.as_str()]);
        succeeded(self.attempt(&command(&words)).await?).map(drop)
    }

    fn inside(&self, words: &[&str]) -> Command {
        command(&[&["-C", self.folder.as_str()], words].concat())
    }

    /// The standard output of a command in the repository, which must succeed.
    async fn run(&self, words: &[&str]) -> Result<Vec<u8>> {
        self.conclude(self.attempt(&self.inside(words)).await?).await
    }

    async fn run_on(&self, words: &[&str], paths: &[String]) -> Result<Vec<u8>> {
        let paths = paths.iter().map(|path| arguments::pathspec(path));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        self.run(&[words, &["--"], &paths].concat()).await
    }

    async fn says_yes(&self, words: &[&str]) -> Result<bool> {
        Ok(self.attempt(&self.inside(words)).await?.status.success())
    }

    async fn conclude(&self, output: Output) -> Result<Vec<u8>> {
        if !output.status.success() && !self.says_yes(&["rev-parse", "--git-dir"]).await? {
            let message = format!("no usable repository at {}: {}", self.folder, reason(&output));
            return Err(Failure::new(FailureKind::NotFound, "git.no-repository", message));
        }
        succeeded(output)
    }

    /// Fails only for what is the same whatever the command was.
    async fn attempt(&self, command: &Command) -> Result<Output> {
        use FailureKind::{Limit, Timeout, Unavailable, Unsupported};

        let output = self.processes.run(command).await?;
        let (kind, code, message) = if output.status.code == Some(NOT_INSTALLED) {
            (Unsupported, "git.missing", "the sandbox has no git; use a template that has it")
        } else if output.status.timed_out {
            (Timeout, "git.timeout", "git did not finish in time, and was killed")
        } else if output.dropped_bytes > 0 {
            (Limit, "git.too-large", "git's output is larger than 16 MiB; ask for less")
        } else if output.interrupted {
            (Unavailable, "process.connection-lost", "some of git's output was lost in transit")
        } else {
            return Ok(output);
        };
        Err(Failure::new(kind, code, message))
    }
}

fn command(words: &[&str]) -> Command {
    let git = Command::new(["git"].iter().chain(words).copied()).max_output(MAX_OUTPUT_BYTES);
    QUIET.into_iter().fold(git.cwd(SandboxPath::root()), |git, (name, value)| git.env(name, value))
}

fn succeeded(output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Failure::new(FailureKind::Failed, "git.failed", format!("git failed: {}", reason(&output))))
}

/// The end of what git said, which is where the cause is.
fn reason(output: &Output) -> String {
    let said = text(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let cut = said.ceil_char_boundary(said.len().saturating_sub(MAX_REASON_BYTES));
    said.split_at(cut).1.trim().into()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn malformed(what: &str) -> Failure {
    let message = format!("cannot read {what} that git printed; the template needs git 2.23");
    Failure::new(FailureKind::Failed, "git.malformed", message)
}

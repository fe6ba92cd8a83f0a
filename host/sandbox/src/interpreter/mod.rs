//! Running cells of code that share their variables.
//!
//! ```no_run
//! use sandplug_sandbox::{Result, Sandbox, interpreter::{Cell, CellSpec}};
//!
//! async fn answer(sandbox: &dyn Sandbox) -> Result<Option<String>> {
//!     Cell::start(sandbox.interpreter()?, CellSpec::new("n = 6")).finish().await?;
//!     let run = Cell::start(sandbox.interpreter()?, CellSpec::new("n * 7")).finish().await?;
//!     Ok(run.text().map(Into::into))
//! }
//! ```

mod cell;
mod kernels;
mod results;
mod sink;

use std::time::Duration;

use async_trait::async_trait;

pub use self::{
    cell::{Cell, CellSpec, Target},
    kernels::Kernels,
    results::{CellEnd, CellError, CellEvent, CellResult, Execution},
    sink::Sink,
};
use crate::{Failure, FailureKind, Result, SandboxPath};

/// The default language, which every interpreter has.
pub const PYTHON: &str = "python";
/// How long an interrupted cell has to stop, before its kernel is replaced.
pub const GRACE: Duration = Duration::from_secs(5);

/// A kernel with variables of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// An opaque id, which works from any handle.
    pub id: String,
    /// What it runs.
    pub language: String,
    /// Where it started.
    pub cwd: String,
}

impl Context {
    /// Describes one.
    pub fn new(id: impl Into<String>, language: impl Into<String>, cwd: impl Into<String>) -> Self {
        Self { id: id.into(), language: language.into(), cwd: cwd.into() }
    }
}

/// Where a provider is to run a cell.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// In the context that all such cells of this language share, which is created at first use.
    Shared(&'a str),
    /// In the context with this id.
    Context(&'a str),
}

/// A sandbox's code interpreter. Callers run code through a [`Cell`].
///
/// An unknown id is [`Failure::no_such_context`], and a missing language [`no_language`].
#[async_trait]
pub trait Interpreter: Send + Sync + 'static {
    /// Starts a kernel in a folder.
    async fn create_context(&self, language: &str, cwd: &SandboxPath) -> Result<Context>;

    /// Its contexts, the shared ones included.
    async fn contexts(&self) -> Result<Vec<Context>>;

    /// Gives a context a new kernel, with no variables.
    async fn restart_context(&self, id: &str) -> Result<()>;

    /// Ends a context. Succeeds if there is none.
    async fn remove_context(&self, id: &str) -> Result<()>;

    /// Runs a cell after those before it, and returns once it has ended.
    ///
    /// When `sink` is [interrupted](Sink::interrupted), so is the code. A kernel that dies, or does
    /// not stop within [`GRACE`], is replaced, and `sink` is [told](Sink::lose_state). One that is
    /// found dead is replaced too, and the cell is [`Failure::state_lost`].
    async fn execute(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()>;
}

/// `interpreter.language`: it has no kernel for `language`. `known` names those that it has.
pub fn no_language(language: &str, known: &str) -> Failure {
    let message = format!("this sandbox's interpreter has no `{language:.64}`; it has {known}");
    Failure::new(FailureKind::Unsupported, "interpreter.language", message)
}

//! Cells of code that share their variables. Needs `Processes`.
//!
//! ```no_run
//! # fn example(sandbox: sandplug_guest::Sandbox) -> sandplug_guest::Result<()> {
//! sandbox.code("n = 6").run()?;
//! assert_eq!(sandbox.code("n * 7").run()?.text(), Some("42"));
//! # Ok(()) }
//! ```

use std::time::Duration;

pub use crate::host::interpreter::{CellEnd, CellError, CellEvent, CellResult, Context, Execution};
use crate::{Failure, Sandbox, Waitable, host::interpreter, time::millis, waiting::forever};

impl Sandbox {
    /// Prepares to run a cell, by default in the context that all such cells of Python share.
    pub fn code(&self, code: impl Into<String>) -> Code {
        let (language, context, timeout) = Default::default();
        Code {
            sandbox: self.clone(),
            source: code.into(),
            language,
            context,
            is_isolated: false,
            timeout,
        }
    }

    /// Starts a kernel with variables of its own in `cwd`, by default `/home/user`.
    pub fn create_context(&self, language: &str, cwd: Option<&str>) -> Result<Context, Failure> {
        Ok(interpreter::create_context(&self.0, language, cwd)?)
    }

    /// Its contexts, the shared ones included.
    pub fn contexts(&self) -> Result<Vec<Context>, Failure> {
        Ok(interpreter::list_contexts(&self.0)?)
    }

    /// Gives a context a new kernel, with no variables.
    pub fn restart_context(&self, id: &str) -> Result<(), Failure> {
        Ok(interpreter::restart_context(&self.0, id)?)
    }

    /// Ends a context. Succeeds if there is none.
    pub fn remove_context(&self, id: &str) -> Result<(), Failure> {
        Ok(interpreter::remove_context(&self.0, id)?)
    }
}

/// A cell that has not been started.
#[derive(Clone, Debug)]
#[must_use]
pub struct Code {
    sandbox: Sandbox,
    source: String,
    language: Option<String>,
    context: Option<String>,
    is_isolated: bool,
    timeout: Option<Duration>,
}

impl Code {
    /// Its language, which has a shared context of its own.
    pub fn language(self, language: impl Into<String>) -> Self {
        Self { language: Some(language.into()), ..self }
    }

    /// Runs it in a context, whose language it has.
    pub fn context(self, id: impl Into<String>) -> Self {
        Self { context: Some(id.into()), ..self }
    }

    /// Runs it in a new context, which ends with it.
    pub fn isolated(self) -> Self {
        Self { is_isolated: true, ..self }
    }

    /// Interrupts it after this long, which keeps the variables.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { timeout: timeout.into(), ..self }
    }

    /// Runs it to its end. An exception is a result.
    pub fn run(&self) -> Result<Execution, Failure> {
        self.start()?.finish()
    }

    /// Starts it, to follow its output or to interrupt it.
    pub fn start(&self) -> Result<Cell, Failure> {
        let options = interpreter::CellOptions::new(&self.source);
        self.language.iter().for_each(|language| options.set_language(language));
        self.context.iter().for_each(|id| options.set_context(id));
        self.timeout.into_iter().for_each(|time| options.set_timeout_millis(millis(time)));
        options.set_isolated(self.is_isolated);
        Ok(Cell(interpreter::start_cell(&self.sandbox.0, options)?))
    }
}

/// A cell that runs, or waits for its turn. Dropping it interrupts it.
#[derive(Debug)]
pub struct Cell(interpreter::Cell);

impl Cell {
    /// Waits for the next thing that it does. The end repeats for ever.
    pub fn next_event(&self) -> Result<CellEvent, Failure> {
        forever(|timeout| self.next_event_timeout(timeout))
    }

    /// The next event, or none after `timeout`.
    pub fn next_event_timeout(&self, timeout: Duration) -> Result<Option<CellEvent>, Failure> {
        Ok(self.0.read(millis(timeout))?)
    }

    /// Waits for the end, and returns what has not been read.
    pub fn finish(&self) -> Result<Execution, Failure> {
        Ok(self.0.finish()?)
    }

    /// Stops it as Ctrl-C would, which keeps the variables.
    pub fn interrupt(&self) {
        self.0.interrupt();
    }

    /// Ready when [`next_event`](Self::next_event) would not wait.
    pub fn subscribe(&self) -> Waitable {
        Waitable(self.0.subscribe())
    }
}

impl CellResult {
    /// Its content in one format, such as `image/png`.
    pub fn get(&self, media_type: &str) -> Option<&[u8]> {
        self.formats.iter().find(|(it, _)| it == media_type).map(|(_, content)| content.as_slice())
    }

    /// Its `text/plain`.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.get("text/plain")?).ok()
    }
}

impl Execution {
    /// The value of its last expression, as text.
    pub fn text(&self) -> Option<&str> {
        self.results.iter().find(|result| result.is_main)?.text()
    }
}

//! What a plugin tells the embedder while it works.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use bytes::Bytes;

use sandplug_sandbox::redact::{Redacting, Redactor};

use crate::lock;

/// What a report costs besides its text, so that empty ones can't flood either.
const OVERHEAD: u64 = 32;
const STDERR_TAIL_BYTES: usize = 4096;

/// How much a log message matters. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Detail for the plugin's author.
    Debug,
    /// The normal course of things.
    Info,
    /// Something is off, but the work goes on.
    Warn,
    /// Something failed.
    Error,
}

/// Something that a plugin said during a call. The text is the plugin's: escape it to show it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Report {
    /// A log message.
    Log {
        /// How much it matters.
        level: Level,
        /// What it says.
        message: String,
    },
    /// What the tool is doing.
    Progress {
        /// In words.
        message: String,
        /// How much is done, in the plugin's own unit.
        done: Option<f64>,
        /// How much there is in all.
        total: Option<f64>,
    },
    /// Bytes from the plugin's own standard output.
    Stdout(Bytes),
    /// Bytes from the plugin's own standard error.
    Stderr(Bytes),
    /// The recording has stopped, and the run goes on. Only the host sends this, and only once.
    RecordingStopped {
        /// A warning to show, which says why it stopped.
        message: String,
    },
}

pub(crate) type Listener = Arc<dyn Fn(Report) + Send + Sync>;

/// Passes reports on, within `limits.log` for each call.
pub(crate) struct Reporter {
    listener: Option<Listener>,
    redactor: Redactor,
    call: Mutex<Call>,
}

#[derive(Default)]
struct Call {
    /// Absent once it is used up.
    allowance: Option<u64>,
    stderr_tail: VecDeque<u8>,
    stdout: Redacting,
    stderr: Redacting,
}

impl Reporter {
    pub(crate) fn new(listener: Option<Listener>, redactor: Redactor) -> Self {
        Self { listener, redactor, call: Mutex::default() }
    }

    pub(crate) fn begin_call(&self, allowance: u64) {
        let [stdout, stderr] = [(); 2].map(|()| Redacting::for_embedder(self.redactor.clone()));
        let (allowance, stderr_tail) = (Some(allowance), VecDeque::new());
        *lock(&self.call) = Call { allowance, stderr_tail, stdout, stderr };
    }

    /// Passes on the output that was held back in case it began a secret.
    pub(crate) fn end_call(&self) {
        let mut call = lock(&self.call);
        let rest = [Report::Stdout(call.stdout.finish()), Report::Stderr(call.stderr.finish())];
        drop(call);
        for report in rest {
            self.pass_on(report);
        }
    }

    pub(crate) fn report(&self, mut report: Report) {
        match &mut report {
            Report::Log { message, .. }
            | Report::Progress { message, .. }
            | Report::RecordingStopped { message } => {
                *message = self.redactor.text(std::mem::take(message));
            }
            Report::Stdout(bytes) => *bytes = lock(&self.call).stdout.push(bytes.clone()),
            Report::Stderr(bytes) => *bytes = lock(&self.call).stderr.push(bytes.clone()),
        }
        self.pass_on(report);
    }

    fn pass_on(&self, report: Report) {
        let mut call = lock(&self.call);
        let length = match &report {
            Report::Stdout(bytes) | Report::Stderr(bytes) if bytes.is_empty() => return,
            Report::Log { message, .. }
            | Report::Progress { message, .. }
            | Report::RecordingStopped { message } => message.len(),
            Report::Stdout(bytes) => bytes.len(),
            Report::Stderr(bytes) => {
                call.stderr_tail.extend(bytes.iter());
                let excess = call.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES);
                call.stderr_tail.drain(..excess);
                bytes.len()
            }
        };
        let Some(allowance) = call.allowance else { return };
        call.allowance = allowance.checked_sub(length as u64 + OVERHEAD);
        let fits = call.allowance.is_some();
        drop(call);

        match &self.listener {
            Some(listener) if fits => listener(report),
            _ if fits => {}
            _ => self.warn("the plugin's output is past `limits.log`; the rest is dropped".into()),
        }
    }

    /// Progress of the host itself.
    pub(crate) fn progress(&self, message: String) {
        self.report(Report::Progress { message, done: None, total: None });
    }

    /// A warning from the host itself.
    pub(crate) fn warn(&self, message: String) {
        if let Some(listener) = &self.listener {
            listener(Report::Log { level: Level::Warn, message });
        }
    }

    /// Like a warning, this does not count against `limits.log`.
    #[cfg(feature = "compiler")]
    pub(crate) fn recording_stopped(&self, reason: &str) {
        if let Some(listener) = &self.listener {
            let message = format!("the recording has stopped, and the run goes on: {reason}");
            listener(Report::RecordingStopped { message });
        }
    }

    /// The end of this call's stderr, where a guest's runtime explains its crash.
    pub(crate) fn stderr_tail(&self) -> String {
        String::from_utf8_lossy(lock(&self.call).stderr_tail.make_contiguous()).trim().into()
    }
}

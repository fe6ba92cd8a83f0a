//! The record of what instances were allowed and refused, and how each action ended.

mod outcome;
mod trail;

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use serde::{Serialize, Serializer};

pub(crate) use self::{
    outcome::{Outcome, Watch},
    trail::{Scope, Trail},
};
use crate::lock;

/// One decision, recorded before it takes effect; the outcome of an allowed one; one step in an
/// instance's life; or a sandbox's connections to one destination, recorded afterwards.
///
/// It never holds file contents, stdin, environment values, credentials or a tool's input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AuditEvent {
    /// The version of this format: 1.
    pub version: u32,
    /// When it happened.
    #[serde(serialize_with = "rfc3339")]
    pub time: SystemTime,
    /// The plugin's name, as the embedder assigned it.
    pub plugin: String,
    /// The tenant, as the embedder assigned it.
    pub tenant: String,
    /// Tells instances apart: the host's process id and a counter.
    pub instance: String,
    /// What was asked for, such as `files.write`. It is `action.ended` for an outcome.
    pub action: &'static str,
    /// In which sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// The tool, template, path, command or id, cut to 4 KiB.
    pub target: String,
    /// The code of the denial, if it was denied.
    pub denied: Option<String>,
    /// For `network.connect`, how many attempts there were. `time` is that of the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// For an allowed decision, a number that is unique within the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// For an outcome, the `id` of its decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision_id: Option<u64>,
    /// `ok`, `failed`, `exited` for a command, or `unknown` if the host stopped following it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<&'static str>,
    /// The time from the decision to the outcome. In JSON it is `duration_ms`.
    #[serde(rename = "duration_ms", serialize_with = "millis")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    /// The code of the error that it failed with, or that left its outcome unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What the command exited with, unless it was killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The Linux number of the signal that killed the command, if the provider says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// Whether its timeout killed the command.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time))
}

#[expect(clippy::ref_option, reason = "serde passes a reference to the field")]
fn millis<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| (time.as_secs_f64() * 1e6).round() / 1e3).serialize(serializer)
}

/// Where audit events go.
pub trait AuditSink: Send + Sync + 'static {
    /// Records an event. The plugin waits meanwhile, and an error refuses its action.
    ///
    /// An outcome comes too late to be refused, so an error for one is only logged.
    fn record(&self, event: &AuditEvent) -> io::Result<()>;
}

impl<S: AuditSink + ?Sized> AuditSink for Arc<S> {
    fn record(&self, event: &AuditEvent) -> io::Result<()> {
        S::record(self, event)
    }
}

/// Writes each event as one line of JSON.
#[derive(Debug)]
pub struct JsonLines<W = File>(Mutex<W>);

impl JsonLines {
    /// Appends to a file, which several processes may share. Only its owner can read a new one.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map(Self::new)
    }
}

impl<W: Write> JsonLines<W> {
    /// Writes to anything, and flushes after each line.
    pub fn new(writer: W) -> Self {
        Self(Mutex::new(writer))
    }
}

impl<W: Write + Send + 'static> AuditSink for JsonLines<W> {
    fn record(&self, event: &AuditEvent) -> io::Result<()> {
        // One write per line keeps the lines of different processes apart.
        let mut line = serde_json::to_vec(event)?;
        line.push(b'\n');
        let mut writer = lock(&self.0);
        writer.write_all(&line)?;
        writer.flush()
    }
}

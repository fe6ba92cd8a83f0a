//! The record of what instances were allowed and refused.

use std::{
    fmt::{self, Display, Write as _},
    fs::{File, OpenOptions},
    io::{self, Write},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use sandplug_sandbox::{ConnectionCount, Failure, FailureKind, redact::Redactor};
use serde::{Serialize, Serializer};

use crate::lock;

const MAX_TARGET_BYTES: usize = 4096;

/// One decision, recorded before it takes effect; one step in an instance's life; or a sandbox's
/// connections to one destination, recorded afterwards.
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
    /// What was asked for, such as `files.write`.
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
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time))
}

/// Where audit events go.
pub trait AuditSink: Send + Sync + 'static {
    /// Records an event. The plugin waits meanwhile, and an error refuses its action.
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

/// Whose things these are.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) plugin: String,
    pub(crate) tenant: String,
}

/// One instance's way to the sink.
pub(crate) struct Trail {
    sink: Option<Arc<dyn AuditSink>>,
    pub(crate) scope: Scope,
    instance: u64,
    pub(crate) redactor: Redactor,
}

impl Trail {
    pub(crate) fn new(sink: Option<Arc<dyn AuditSink>>, scope: Scope, redactor: Redactor) -> Self {
        static INSTANCES: AtomicU64 = AtomicU64::new(1);
        Self { sink, scope, redactor, instance: INSTANCES.fetch_add(1, Ordering::Relaxed) }
    }

    pub(crate) fn record(
        &self,
        action: &'static str,
        sandbox: Option<&str>,
        target: &dyn Display,
        denial: Option<&Failure>,
    ) -> Result<(), Failure> {
        let Some(sink) = &self.sink else { return Ok(()) };
        sink.record(&self.event(action, sandbox, target, denial.map(Failure::code))).map_err(
            |error| {
                tracing::error!(%error, action, "cannot write the audit trail");
                let message =
                    format!("refused, as the audit trail cannot be written: {}", error.kind());
                Failure::new(FailureKind::Failed, "audit.failed", message)
            },
        )
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.sink.is_some()
    }

    /// Records the connections that no trail has yet. They are over, so nothing can be refused.
    pub(crate) fn note_connections(&self, sandbox: &str, connections: &[ConnectionCount]) {
        let Some(sink) = &self.sink else { return };
        for seen in connections.iter().filter(|seen| seen.count > 0) {
            let denied = seen.is_refused.then_some("policy.sandboxes.network");
            let event = self.event("network.connect", Some(sandbox), &seen.destination, denied);
            let event = AuditEvent { time: seen.last_at, count: Some(seen.count), ..event };
            if let Err(error) = sink.record(&event) {
                tracing::error!(%error, "cannot write a sandbox's connections to the audit trail");
            }
        }
    }

    fn event(
        &self,
        action: &'static str,
        sandbox: Option<&str>,
        target: &dyn Display,
        denied: Option<&str>,
    ) -> AuditEvent {
        AuditEvent {
            version: 1,
            time: SystemTime::now(),
            plugin: self.scope.plugin.clone(),
            tenant: self.scope.tenant.clone(),
            instance: format!("{}-{}", std::process::id(), self.instance),
            action,
            sandbox: sandbox.map(Into::into),
            // Redacted first, or the cut could leave a part of a secret.
            target: if self.redactor.is_idle() {
                Clipped::format(target)
            } else {
                Clipped::format(&self.redactor.text(target.to_string()))
            },
            denied: denied.map(Into::into),
            count: None,
        }
    }

    /// Records what happens whether or not it can be recorded, such as cleaning up.
    pub(crate) fn note(&self, action: &'static str, sandbox: Option<&str>, target: &dyn Display) {
        let _ = self.record(action, sandbox, target, None);
    }
}

/// Text that ends the formatting once it is full.
struct Clipped(String);

impl Clipped {
    fn format(value: &dyn Display) -> String {
        let mut clipped = Self(String::new());
        if write!(clipped, "{value}").is_err() {
            clipped.0.push('…');
        }
        clipped.0
    }
}

impl fmt::Write for Clipped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let (fits, rest) = text.split_at(text.floor_char_boundary(MAX_TARGET_BYTES - self.0.len()));
        self.0.push_str(fits);
        if rest.is_empty() { Ok(()) } else { Err(fmt::Error) }
    }
}

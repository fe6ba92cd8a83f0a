//! Writes an instance's events as they happen, with no known secret in them.

use std::{
    borrow::Cow,
    collections::HashMap,
    fs::{File, OpenOptions},
    io::{self, BufWriter, Write},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Instant, SystemTime},
};

use sandplug_sandbox::{
    Failure,
    redact::{PieceRedactor, Redactor},
};

use super::{
    Event, Exit, Header, Step, Value,
    file::{FIRST_LINE, frame},
};
use crate::{Error, Limits, Plugin, lock, policy::Size, report::Reporter};

pub(crate) const DEFAULT_MAX_BYTES: u64 = 4 << 30;
/// Past this many streams, a secret that lies across two pieces of one may be missed in part.
const MAX_STREAMS: usize = 4096;

pub(crate) struct Recorder {
    started: Instant,
    redactor: Redactor,
    reporter: Arc<Reporter>,
    max_bytes: u64,
    /// Whether a call has begun, and the plugin has not stopped by itself.
    is_running: AtomicBool,
    /// None once the recording has stopped.
    output: Mutex<Option<Output>>,
    /// By function and handle.
    streams: Mutex<HashMap<(String, Option<u32>), PieceRedactor>>,
}

struct Output {
    file: BufWriter<File>,
    size: u64,
}

impl Recorder {
    pub(crate) fn create(
        path: &Path,
        max_bytes: u64,
        plugin: &Plugin,
        limits: &Limits,
        redactor: Redactor,
        reporter: Arc<Reporter>,
    ) -> Result<Self, Error> {
        let header = Header {
            plugin: plugin.manifest().name.clone(),
            version: plugin.manifest().version.clone(),
            digest: plugin.digest().into(),
            started_at: SystemTime::now(),
            memory: limits.memory,
            cpu_time: limits.cpu_time,
            log: limits.log,
            handles: limits.handles,
        };
        let beginning = [FIRST_LINE.into(), frame(&header).unwrap_or_default()].concat();
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let created = options.write(true).create_new(true).open(path);
        let file = created.and_then(|mut file| file.write_all(&beginning).map(|()| file));
        let file = file.map_err(|error| {
            let exists = error.kind() == io::ErrorKind::AlreadyExists;
            let cause = if exists {
                "it exists; remove it, or name a new file".into()
            } else {
                error.to_string()
            };
            Error::Setting(format!("cannot record to {}: {cause}", path.display()))
        })?;
        let output =
            Some(Output { file: BufWriter::new(file), size: beginning.len() as u64 }).into();
        Ok(Self {
            started: Instant::now(),
            redactor,
            reporter,
            max_bytes,
            is_running: false.into(),
            output,
            streams: Mutex::default(),
        })
    }

    pub(crate) fn call(&self, tool: &str, input: &str) {
        self.is_running.store(true, Ordering::Relaxed);
        let input = self.redact_text(input);
        self.write(Instant::now(), Step::Call { tool: tool.into(), input });
    }

    pub(super) fn import(
        &self,
        started: Instant,
        function: &str,
        mut arguments: Value,
        result: Option<&Value>,
        is_ambient: bool,
    ) {
        let (took, mut result) = (started.elapsed(), result.cloned());
        let is_redacted =
            !self.redactor.is_idle() && self.redact(function, &mut arguments, &mut result);
        let function = function.into();
        self.write(
            started,
            Step::Import { function, arguments, result, took, is_ambient, is_redacted },
        );
    }

    pub(crate) fn exit(&self, exit: Exit) {
        self.is_running.store(false, Ordering::Relaxed);
        let redactor = &self.redactor;
        let exit = match exit {
            Exit::Returned(returned) => Exit::Returned(
                returned.map(|text| self.redact_text(&text)).map_err(|it| redactor.failure(&it)),
            ),
            Exit::Trapped(cause) => Exit::Trapped(redactor.failure(&cause)),
            Exit::Interrupted => exit,
        };
        self.write(Instant::now(), Step::Return(exit));
    }

    pub(crate) fn end(&self, error: Option<&Error>) {
        if self.is_running.load(Ordering::Relaxed) {
            self.exit(Exit::Interrupted);
        }
        let failure = error.map(|it| Failure::new(it.kind(), it.code().to_owned(), it.to_string()));
        self.write(
            Instant::now(),
            Step::End { error: failure.map(|it| self.redactor.failure(&it)) },
        );
    }

    fn redact_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redactor.with_fragments(text.as_bytes())).into()
    }

    /// Returns whether it found a secret.
    fn redact(&self, function: &str, arguments: &mut Value, result: &mut Option<Value>) -> bool {
        let (mut streams, mut has_found) = (lock(&self.streams), false);
        if streams.len() >= MAX_STREAMS {
            streams.clear();
        }
        let handle =
            if let Some(Value::Handle(it)) = arguments.field("self") { Some(*it) } else { None };
        let stream = streams.entry((function.into(), handle));
        let stream = stream.or_insert_with(|| PieceRedactor::new(self.redactor.clone()));
        for value in result.iter_mut().chain([arguments]) {
            value.for_each_leaf(&mut |leaf| {
                let redacted = match leaf {
                    Value::Text(text) => self.redactor.with_fragments(text.as_bytes()),
                    Value::Bytes(bytes) => stream.push(bytes),
                    _ => return,
                };
                let Cow::Owned(redacted) = redacted else { return };
                has_found = true;
                *leaf = match leaf {
                    Value::Text(_) => Value::Text(String::from_utf8_lossy(&redacted).into()),
                    _ => Value::Bytes(redacted.into()),
                };
            });
        }
        has_found
    }

    fn write(&self, at: Instant, step: Step) {
        let mut slot = lock(&self.output);
        let Some(output) = slot.as_mut() else { return };
        // A plugin may read the clock a million times, and nothing turns on those alone.
        let can_wait = matches!(step, Step::Import { is_ambient: true, .. });
        let at = at.duration_since(self.started);
        let reason = match frame(&Event { at, step }) {
            None => "one call is too large to record".into(),
            Some(frame) if output.size + frame.len() as u64 > self.max_bytes => {
                format!("it has reached its limit of {}", Size(self.max_bytes))
            }
            Some(frame) => match output.append(&frame, can_wait) {
                Ok(()) => return,
                Err(error) => {
                    // Nothing may follow a part of a frame.
                    drop(slot.take().map(|output| output.file.into_parts()));
                    error.to_string()
                }
            },
        };
        let last = frame(&Event { at, step: Step::Stopped { reason: reason.clone() } });
        if let Some((mut output, last)) = slot.take().zip(last) {
            let _ = output.append(&last, false);
        }
        drop(slot);
        tracing::warn!(reason, "the recording has stopped");
        self.reporter.recording_stopped(&reason);
    }
}

impl Output {
    fn append(&mut self, frame: &[u8], can_wait: bool) -> io::Result<()> {
        self.size += frame.len() as u64;
        self.file.write_all(frame)?;
        if can_wait { Ok(()) } else { self.file.flush() }
    }
}

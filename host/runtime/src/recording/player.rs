//! Answers a plugin's calls from a recording, and notices when it asks something else.

use std::collections::VecDeque;

use sandplug_sandbox::Failure;
use wasmtime::format_err;

use super::{
    Exit, Reader, ReplayError, Step, Value,
    interceptor::AMBIENT,
    value::{Excerpt, Name},
};

/// How far it reads ahead for an ambient answer.
const MAX_AHEAD_BYTES: u64 = 256 << 10;
const MONOTONIC_NOW: &str = "wasi:clocks/monotonic-clock#now";
const WALL_NOW: &str = "wasi:clocks/wall-clock#now";
/// What a reading of the clock that was not recorded adds, so that a loop that waits for it ends.
const TICK_NANOS: u64 = 1_000_000;
/// How much of a text is shown before the place where it differs.
const CONTEXT_BYTES: usize = 60;
const REDACTED: &str = "a secret was redacted in the recording, so the replay may differ there";

pub(super) struct Player {
    reader: Reader,
    /// The next step that is not ambient, once it has been read.
    next: Option<Step>,
    /// The ambient answers that come before it.
    ambient: VecDeque<AmbientAnswer>,
    /// The size of those together.
    ahead_bytes: u64,
    last_monotonic: Option<u64>,
    last_wall: Option<Value>,
    pub(super) tool: String,
    /// Why the plugin was stopped in this call, if it was.
    pub(super) halt: Option<Halt>,
    pub(super) notes: Vec<String>,
}

struct AmbientAnswer {
    function: String,
    arguments: Value,
    result: Value,
    size: u64,
}

pub(super) enum Halt {
    Failed(ReplayError),
    /// The host stopped it here in the recorded run too, or the recording ends here.
    AsRecorded,
}

impl Player {
    pub(super) fn new(reader: Reader) -> Self {
        let (next, ambient, ahead_bytes, last_monotonic, last_wall, tool, halt, notes) =
            Default::default();
        Self { reader, next, ambient, ahead_bytes, last_monotonic, last_wall, tool, halt, notes }
    }

    /// The next step that is not ambient, or nothing at the end of the recording.
    pub(super) fn take(&mut self) -> Result<Option<Step>, ReplayError> {
        while self.next.is_none() && self.read_one()? {
            (self.ambient, self.ahead_bytes) = Default::default();
        }
        (self.ambient, self.ahead_bytes) = Default::default();
        match self.next.take() {
            Some(Step::Stopped { reason }) => {
                self.note(&format!("the recording stopped before the run did: {}", Name(&reason)));
                Ok(None)
            }
            step => Ok(step),
        }
    }

    /// Whether the plugin has done all that it did before the host interrupted it.
    pub(super) fn is_at_interruption(&mut self) -> bool {
        self.read_ahead();
        matches!(self.next, Some(Step::Return(Exit::Interrupted)))
    }

    pub(super) fn answer(&mut self, function: &str, arguments: &Value) -> wasmtime::Result<Value> {
        let halt = match self.take() {
            Ok(Some(Step::Import { function: name, arguments: given, result, .. }))
                if name == function && first_difference(&given, arguments).is_none() =>
            {
                match result {
                    Some(result) => return Ok(result),
                    None => Halt::AsRecorded,
                }
            }
            Ok(last @ (None | Some(Step::Return(Exit::Interrupted)))) => {
                self.next = last;
                Halt::AsRecorded
            }
            Ok(Some(recorded)) => {
                let (mut recorded_text, mut replayed) =
                    (describe(&recorded), describe_import(function, arguments));
                if let Step::Import { arguments: given, .. } = &recorded
                    && recorded_text == replayed
                    && let Some((before, now)) = first_difference(given, arguments)
                {
                    let [before, now] = side_by_side(before, now);
                    (recorded_text, replayed) = (
                        format!("{recorded_text}, with {before}"),
                        format!("{replayed}, with {now}"),
                    );
                }
                Halt::Failed(self.differs(recorded_text, replayed))
            }
            Err(error) => Halt::Failed(error),
        };
        self.halt = Some(halt);
        Err(format_err!("the replay has stopped the plugin"))
    }

    /// What a clock, a source of randomness or a poll said, if the recorded run asked it here too.
    pub(super) fn ambient_answer(&mut self, function: &str, arguments: &Value) -> Option<Value> {
        self.read_ahead();
        let is_asked = |it: &AmbientAnswer| {
            it.function == function && first_difference(&it.arguments, arguments).is_none()
        };
        let recorded =
            self.ambient.iter().position(is_asked).and_then(|at| self.ambient.remove(at));
        self.ahead_bytes -= recorded.as_ref().map_or(0, |answer| answer.size);
        let recorded = recorded.map(|answer| answer.result);
        match function {
            MONOTONIC_NOW => {
                let now = match recorded {
                    Some(Value::List(values)) if let [Value::Unsigned(now)] = *values => Some(now),
                    _ => self.last_monotonic.map(|last| last.saturating_add(TICK_NANOS)),
                };
                self.last_monotonic = now.max(self.last_monotonic);
                self.last_monotonic.map(|now| Value::List(vec![Value::Unsigned(now)]))
            }
            WALL_NOW => {
                self.last_wall = recorded.or(self.last_wall.take());
                self.last_wall.clone()
            }
            _ => recorded,
        }
    }

    /// Whether the plugin has stopped as it did, once it has made all of its calls.
    pub(super) fn check_exit(&self, recorded: &Step, exit: &Exit) -> Result<(), ReplayError> {
        let same = |a: &Failure, b: &Failure| (a.code(), a.message()) == (b.code(), b.message());
        match (recorded, exit) {
            (Step::Return(Exit::Interrupted), _) => Ok(()),
            (Step::Return(Exit::Trapped(before)), Exit::Trapped(now))
                if before.code() == now.code() =>
            {
                Ok(())
            }
            (Step::Return(Exit::Returned(Err(before))), Exit::Returned(Err(now)))
                if same(before, now) =>
            {
                Ok(())
            }
            (Step::Return(Exit::Returned(Ok(before))), Exit::Returned(Ok(now))) => {
                let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
                if before == now || json(before).is_some_and(|before| Some(before) == json(now)) {
                    return Ok(());
                }
                let [before, now] = excerpts(before.as_bytes(), now.as_bytes());
                Err(self.differs(format!("returned {before}"), format!("returned {now}")))
            }
            _ => Err(self.differs(describe(recorded), describe_exit(exit))),
        }
    }

    pub(super) fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.into());
        }
    }

    pub(super) fn note_if_redacted(&mut self, text: &str) {
        if text.contains(sandplug_sandbox::redact::MARK) {
            self.note(REDACTED);
        }
    }

    pub(super) fn damaged(&self) -> ReplayError {
        self.reader.damaged()
    }

    fn differs(&self, recorded: String, replayed: String) -> ReplayError {
        ReplayError::Differs { tool: Name(&self.tool).to_string(), recorded, replayed }
    }

    fn read_ahead(&mut self) {
        while self.next.is_none() && self.halt.is_none() && self.ahead_bytes < MAX_AHEAD_BYTES {
            match self.read_one() {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => self.halt = Some(Halt::Failed(error)),
            }
        }
    }

    /// `false` at the end of the recording.
    fn read_one(&mut self) -> Result<bool, ReplayError> {
        let before = self.reader.offset();
        let Some(event) = self.reader.next_event()? else { return Ok(false) };
        if matches!(event.step, Step::Import { is_redacted: true, .. }) {
            self.note(REDACTED);
        }
        match event.step {
            Step::Import { function, arguments, result, is_ambient: true, .. } => {
                // The other ambient calls give handles, or say nothing that could vary.
                let varies = ["wasi:random/", "wasi:io/poll", MONOTONIC_NOW, WALL_NOW];
                if let Some(result) =
                    result.filter(|_| varies.iter().any(|it| function.starts_with(it)))
                {
                    let size = self.reader.offset() - before;
                    self.ahead_bytes += size;
                    self.ambient.push_back(AmbientAnswer { function, arguments, result, size });
                }
            }
            step => self.next = Some(step),
        }
        Ok(true)
    }
}

/// The first two parts that differ. Ambient handles do not count, nor do waits, which follow clocks.
fn first_difference<'a>(recorded: &'a Value, now: &'a Value) -> Option<(&'a Value, &'a Value)> {
    match (recorded, now) {
        (Value::Handle(a), Value::Handle(b)) if a & b & AMBIENT != 0 => None,
        (Value::Float(a), Value::Float(b)) if a.is_nan() && b.is_nan() => None,
        (Value::List(a), Value::List(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| first_difference(a, b))
        }
        (Value::Record(a), Value::Record(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).filter(|(_, (name, _))| name != "wait-millis");
            fields.into_iter().find_map(|(a, b)| first_difference(&a.1, &b.1))
        }
        (Value::Case(a, Some(x)), Value::Case(b, Some(y))) if a == b => first_difference(x, y),
        _ => (recorded != now).then_some((recorded, now)),
    }
}

fn side_by_side(recorded: &Value, now: &Value) -> [String; 2] {
    match (recorded, now) {
        (Value::Text(a), Value::Text(b)) => excerpts(a.as_bytes(), b.as_bytes()),
        (Value::Bytes(a), Value::Bytes(b)) => excerpts(a, b),
        _ => [recorded, now].map(Value::to_string),
    }
}

/// From just before where they differ.
fn excerpts(a: &[u8], b: &[u8]) -> [String; 2] {
    let start = a.iter().zip(b).take_while(|(a, b)| a == b).count().saturating_sub(CONTEXT_BYTES);
    [a, b].map(|bytes| Excerpt(bytes, start).to_string())
}

fn describe(step: &Step) -> String {
    match step {
        Step::Import { function, arguments, .. } => describe_import(function, arguments),
        Step::Return(exit) => describe_exit(exit),
        _ => "nothing more".into(),
    }
}

fn describe_import(function: &str, arguments: &Value) -> String {
    format!("called {} {:.2000}", Name(function), arguments.to_string())
}

fn describe_exit(exit: &Exit) -> String {
    let failure = |it: &Failure| format!("{}: {}", Name(it.code()), Name(it.message()));
    match exit {
        Exit::Returned(Ok(json)) => format!("returned {}", Excerpt(json.as_bytes(), 0)),
        Exit::Returned(Err(it)) => format!("failed with {}", failure(it)),
        Exit::Trapped(it) => format!("trapped with {}", failure(it)),
        Exit::Interrupted => "ran for too long".into(),
    }
}

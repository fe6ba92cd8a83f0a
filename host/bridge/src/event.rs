//! What a language is told, and asked.

use std::sync::Arc;

use sandplug::{
    Error, Level, Report,
    sandbox::{Bytes, Failure, FailureKind},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::handle::{Handle, Object};

/// Gets events on any thread, and must not wait.
pub type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// Something that happened during a request.
pub struct Event {
    /// `done` or `failed`, which end it; `report`; `output`; or a question: `function`, `approve` or
    /// `audit`. Output that has a handle waits for any answer.
    pub kind: &'static str,
    /// The details.
    pub json: String,
    /// What was made, or the question to answer. Dropping a question refuses it.
    pub handle: Option<Handle>,
    /// Output or files, as its request says.
    pub contents: Vec<Bytes>,
}

pub(crate) type Outcome = Result<Answer, Fault>;

/// What a request gives.
#[derive(Default)]
pub(crate) struct Answer {
    value: Value,
    made: Option<Object>,
    contents: Vec<Bytes>,
}

impl Answer {
    pub(crate) fn made(value: Value, object: Object) -> Self {
        Self { value, made: Some(object), contents: Vec::new() }
    }

    pub(crate) fn with_contents(
        value: Value,
        contents: impl IntoIterator<Item: Into<Bytes>>,
    ) -> Self {
        Self { value, made: None, contents: contents.into_iter().map(Into::into).collect() }
    }
}

impl From<Value> for Answer {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}

impl From<()> for Answer {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl Event {
    pub(crate) fn last(outcome: Outcome) -> Self {
        match outcome {
            Ok(Answer { value, made, contents }) => {
                Self { contents, ..Self::new("done", &value, made.map(Handle::new)) }
            }
            Err(fault) => Self::new("failed", &json!(fault), None),
        }
    }

    /// For a language that has no room for an event's contents.
    pub fn out_of_memory() -> Self {
        Self::last(Err(Fault::usage(
            "there is not enough memory for this content; read it as a stream",
        )))
    }

    fn new(kind: &'static str, details: &Value, handle: Option<Handle>) -> Self {
        Self { kind, json: details.to_string(), handle, contents: Vec::new() }
    }

    /// Its details are the name of the stream.
    pub(crate) fn output(stream: &str, bytes: impl Into<Bytes>, handle: Option<Handle>) -> Self {
        Self { contents: vec![bytes.into()], ..Self::new("output", &stream.into(), handle) }
    }

    pub(crate) fn report(report: Report) -> Option<Self> {
        let output = |stream, bytes: Bytes| {
            Some(Self {
                contents: vec![bytes],
                ..Self::new("report", &json!({ "type": stream }), None)
            })
        };
        let details = match report {
            Report::Log { level, message } => {
                let level = match level {
                    Level::Debug => "debug",
                    Level::Info => "info",
                    Level::Warn => "warn",
                    Level::Error => "error",
                };
                json!({ "type": "log", "level": level, "message": message })
            }
            Report::RecordingStopped { message } => {
                json!({ "type": "log", "level": "warn", "message": message })
            }
            Report::Progress { message, done, total } => {
                json!({ "type": "progress", "message": message, "done": done, "total": total })
            }
            Report::Stdout(bytes) => return output("stdout", bytes),
            Report::Stderr(bytes) => return output("stderr", bytes),
            _ => return None,
        };
        Some(Self::new("report", &details, None))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Ok(Value),
    Error { kind: FailureKind, code: String, message: String },
}

/// Asks at once. The future waits for the answer.
pub(crate) fn ask(
    listener: Option<&Listener>,
    kind: &'static str,
    details: &Value,
) -> impl Future<Output = Result<Value, Failure>> + use<> {
    let (question, mut answers) = mpsc::channel(1);
    let handle = Some(Handle::new(Object::Question(question)));
    if let Some(listener) = listener {
        listener(Event::new(kind, details, handle));
    }
    async move {
        let failed = |message| Failure::new(FailureKind::Failed, "function.failed", message);
        let answer = answers.recv().await.ok_or_else(|| failed("the embedder gave no answer"))?;
        match serde_json::from_str(&answer) {
            Ok(Reply::Ok(value)) => Ok(value),
            Ok(Reply::Error { kind, code, message }) => Err(Failure::new(kind, code, message)),
            Err(_) => Err(failed("the embedder's answer is malformed, or nested too deeply")),
        }
    }
}

/// An error, with the name of its class in both languages.
#[derive(Clone, Serialize)]
pub(crate) struct Fault {
    class: &'static str,
    #[serde(flatten)]
    failure: Failure,
    reset: bool,
}

impl Fault {
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Error::Setting(message.into()).into()
    }

    pub(crate) fn cancelled() -> Self {
        let failure =
            Failure::new(FailureKind::Cancelled, "call.cancelled", "the call was cancelled");
        Self { class: "CancelledError", failure, reset: false }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let class = match &error {
            Error::Input { .. } | Error::UnknownTool { .. } => "InputError",
            Error::Tool(failure) if failure.kind() == FailureKind::Denied => "DeniedError",
            Error::Tool(_) => "ToolError",
            Error::Deadline { .. } => "DeadlineError",
            Error::Cancelled { .. } => "CancelledError",
            Error::Trap { .. } => "TrapError",
            Error::Provider(_) => "ProviderError",
            _ => "UsageError",
        };
        let failure = Failure::new(error.kind(), error.code().to_owned(), error.to_string());
        Self { class, failure, reset: error.was_reset() }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Error::Provider(failure).into()
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        // The position is in JSON that the caller never saw.
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
        Self::usage(format!("a setting or an argument is invalid: {cause}"))
    }
}

impl Fault {
    /// A model's mistake, which it can be shown, and not the embedder's.
    pub(crate) fn input() -> Self {
        let message =
            "the input has an unpaired surrogate, too many values, or too many levels of nesting";
        Self { class: "InputError", failure: Failure::invalid("tool.input", message), reset: false }
    }
}

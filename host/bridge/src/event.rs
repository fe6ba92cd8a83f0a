//! What a language is told, and asked.

use std::sync::Arc;

use sandplug::{
    Error, Level, Report,
    sandbox::{Failure, FailureKind},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::handle::{Handle, Object};

/// Gets events on any thread, and must not wait.
pub type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// Something that happened during a request.
pub struct Event {
    /// `done` or `failed`, which end it; `report`; or a question: `function`, `approve` or `audit`.
    pub kind: &'static str,
    /// The details.
    pub json: String,
    /// What was made, or the question to answer. Dropping a question refuses it.
    pub handle: Option<Handle>,
}

pub(crate) type Outcome = Result<(Value, Option<Object>), Fault>;

impl Event {
    pub(crate) fn last(outcome: Outcome) -> Self {
        match outcome {
            Ok((value, made)) => {
                Self { kind: "done", json: value.to_string(), handle: made.map(Handle::new) }
            }
            Err(fault) => Self { kind: "failed", json: json!(fault).to_string(), handle: None },
        }
    }

    /// Output is base64, since a chunk may end inside a character.
    pub(crate) fn report(report: Report) -> Option<Self> {
        let output =
            |stream, bytes: &[u8]| json!({ "type": stream, "data": crate::sandbox::encode(bytes) });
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
            Report::Progress { message, done, total } => {
                json!({ "type": "progress", "message": message, "done": done, "total": total })
            }
            Report::Stdout(bytes) => output("stdout", &bytes),
            Report::Stderr(bytes) => output("stderr", &bytes),
            _ => return None,
        };
        Some(Self { kind: "report", json: details.to_string(), handle: None })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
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
        listener(Event { kind, json: details.to_string(), handle });
    }
    async move {
        let failed = |message| Failure::new(FailureKind::Failed, "function.failed", message);
        let answer = answers.recv().await.ok_or_else(|| failed("the embedder gave no answer"))?;
        match serde_json::from_str(&answer) {
            Ok(Answer::Ok(value)) => Ok(value),
            Ok(Answer::Error { kind, code, message }) => Err(Failure::new(kind, code, message)),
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
        let failure = Failure::new(FailureKind::Cancelled, "call.cancelled", "it was cancelled");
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
        Self::usage(format!("a setting or an argument is unfit: {cause}"))
    }
}

impl Fault {
    /// A model's mistake, which it can be shown, and not the embedder's.
    pub(crate) fn input() -> Self {
        let message = "the input has half of a surrogate pair, or too many values or levels";
        Self { class: "InputError", failure: Failure::invalid("tool.input", message), reset: false }
    }
}

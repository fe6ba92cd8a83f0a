//! What E2B's interpreter sends.

use sandplug_sandbox::interpreter::{CellError, CellResult, Context, Sink};
use serde::Deserialize;
use serde_json::{Map, Value};

/// A result's fields, and what each holds.
const FORMATS: [(&str, &str); 12] = [
    ("text", "text/plain"),
    ("html", "text/html"),
    ("markdown", "text/markdown"),
    ("latex", "text/latex"),
    ("svg", "image/svg+xml"),
    ("png", "image/png"),
    ("jpeg", "image/jpeg"),
    ("pdf", "application/pdf"),
    ("json", "application/json"),
    ("javascript", "application/javascript"),
    ("data", CellResult::TABLE),
    ("chart", "application/vnd.e2b.chart+json"),
];
/// How the service reports a kernel that has died.
const DEATHS: [&str; 2] = ["ContextRestarting", "UnexpectedEndOfExecution"];

#[derive(Deserialize)]
pub(super) struct Record {
    id: String,
    language: String,
    cwd: String,
}

impl From<Record> for Context {
    fn from(Record { id, language, cwd }: Record) -> Self {
        Self::new(id, language, cwd)
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Event {
    Stdout {
        text: String,
    },
    Stderr {
        text: String,
    },
    Result(Map<String, Value>),
    Error {
        name: String,
        value: String,
        traceback: String,
    },
    EndOfExecution,
    #[serde(other)]
    Other,
}

impl Event {
    pub(super) fn deliver(self, sink: &Sink) {
        match self {
            Self::Stdout { text } => sink.stdout(text.as_bytes()),
            Self::Stderr { text } => sink.stderr(text.as_bytes()),
            Self::Result(fields) => sink.result(result(fields)),
            Self::Error { name, .. } if DEATHS.contains(&name.as_str()) => sink.lose_state(),
            Self::Error { name, value, traceback } => {
                sink.error(CellError::new(&name, &value, &traceback));
            }
            Self::EndOfExecution | Self::Other => {}
        }
    }
}

fn result(mut fields: Map<String, Value>) -> CellResult {
    let is_main = fields.get("is_main_result") == Some(&Value::Bool(true));
    let extra = match fields.remove("extra") {
        Some(Value::Object(extra)) => extra,
        _ => Map::new(),
    };
    let named =
        FORMATS.into_iter().filter_map(|(field, it)| Some((it.into(), fields.remove(field)?)));
    CellResult::from_bundle(is_main, named.chain(extra))
}

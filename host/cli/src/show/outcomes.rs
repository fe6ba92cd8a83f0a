//! What the host answered, as a row's output and outcome.

use std::fmt::Display;

use sandplug::recording::Value;

use super::{
    entry::{Entry, Status, image_type},
    text::{line, size},
};

/// What is inside any `ok` and `some`, which may be an `err` or a `none`.
pub(super) fn unwrapped(value: &Value) -> &Value {
    match value {
        Value::Case(name, Some(inner)) if name == "ok" || name == "some" => unwrapped(inner),
        other => other,
    }
}

/// Text and bytes as they are, and nothing for other values.
pub(super) fn bytes_of(value: Option<&Value>) -> &[u8] {
    match value.map(unwrapped) {
        Some(Value::Text(text)) => text.as_bytes(),
        Some(Value::Bytes(bytes)) => bytes,
        _ => &[],
    }
}

pub(super) fn text_of(value: Option<&Value>) -> &str {
    match value.map(unwrapped) {
        Some(Value::Text(text) | Value::Case(text, None)) => text,
        // How WASI holds a method or a scheme that it has no case for.
        Some(Value::Case(name, Some(text))) if name == "other" => text_of(Some(text)),
        _ => "",
    }
}

/// The error of an `err`, unless that is only the end of a stream.
pub(super) fn error_of(value: &Value) -> Option<&Value> {
    match unwrapped(value) {
        Value::Case(name, Some(error)) if name == "err" => {
            Some(&**error).filter(|error| text_of(Some(error)) != "closed")
        }
        bare @ Value::Case(name, None) if name == "err" => Some(bare),
        _ => None,
    }
}

pub(super) fn fail(entry: &mut Entry, error: &Value) {
    let field = |name| text_of(error.field(name));
    if field("code").is_empty() {
        entry.fail(text_of(Some(error)) == "HTTP-request-denied", &line(error), "");
    } else {
        entry.fail(field("kind") == "denied", field("code"), field("message"));
    }
}

/// The answer of a function that has a row to itself.
pub(super) fn add_answer(entry: &mut Entry, answer: &Value) {
    match unwrapped(answer) {
        Value::Bytes(bytes) => {
            entry.outcome = size(bytes.len() as u64);
            entry.attach("content", bytes);
        }
        Value::Text(text) if text.len() > 80 => entry.append("answer", text.as_bytes()),
        Value::List(items) => {
            entry.outcome =
                format!("{} item{}", items.len(), if items.len() == 1 { "" } else { "s" });
            for item in items {
                match error_of(item) {
                    Some(error) => fail(entry, error),
                    None => append_line(entry, "answer", unwrapped(item)),
                }
            }
        }
        record @ Value::Record(_) => append_line(entry, "answer", record),
        other if text_of(Some(other)) == "ok" => {}
        Value::Handle(_) => {}
        other => entry.outcome = line(other),
    }
}

pub(super) fn append_line(entry: &mut Entry, label: &'static str, text: impl Display) {
    entry.append(label, (line(text) + "\n").as_bytes());
}

/// Adds output or an end. Processes and cells name these alike, in their events and their records.
/// Returns whether it has ended.
pub(super) fn add_progress(entry: &mut Entry, name: &str, value: &Value) -> bool {
    let is_end = value.field("timed-out").is_some();
    match (name, value) {
        _ if is_end => add_end(entry, value),
        ("stdout", Value::Bytes(bytes)) => entry.append("stdout", bytes),
        ("stderr", Value::Bytes(bytes)) => entry.append("stderr", bytes),
        ("dropped" | "dropped-bytes", Value::Unsigned(bytes @ 1..)) => {
            append_line(entry, "dropped", format_args!("{} of output", size(*bytes)));
        }
        ("formats", Value::List(formats)) => add_shown(entry, formats),
        (_, Value::Case(name, Some(inner))) => return add_progress(entry, name, inner),
        (_, Value::List(items)) => {
            for item in items {
                add_progress(entry, "", item);
            }
        }
        (_, Value::Record(fields)) => {
            return fields.iter().filter(|field| add_progress(entry, &field.0, &field.1)).count()
                > 0;
        }
        _ => {}
    }
    is_end
}

fn add_end(entry: &mut Entry, end: &Value) {
    let field = |name| end.field(name).map(unwrapped);
    let is_set = |name| field(name) == Some(&Value::Bool(true));
    if let Some(exception @ Value::Record(_)) = field("exception") {
        let [name, message] = ["name", "message"].map(|name| text_of(exception.field(name)));
        entry.end(Status::Failed, format_args!("{name}: {message}"));
        entry.append("traceback", bytes_of(exception.field("traceback")));
    } else {
        let number = |name| if let Value::Signed(it) = field(name)? { Some(*it) } else { None };
        entry.exit(number("code"), number("signal"));
    }
    if let Some(flag) = ["timed-out", "interrupted", "state-lost"].into_iter().find(|it| is_set(it))
    {
        entry.end(Status::Failed, flag.replace('-', " "));
    }
}

/// Of the formats of one thing that a cell showed: an image, or else plain text, or else the first.
fn add_shown(entry: &mut Entry, formats: &[Value]) {
    let mut formats = formats.iter().filter_map(|format| match format {
        Value::List(pair) => Some((text_of(pair.first()), bytes_of(pair.get(1)))),
        _ => None,
    });
    if let Some((_, image)) = formats.clone().find(|format| image_type(format.1).is_some()) {
        entry.attach("shown", image);
    } else if let Some((_, text)) =
        formats.clone().find(|format| format.0 == "text/plain").or_else(|| formats.next())
    {
        entry.append("shown", text);
        entry.append("shown", b"\n");
    }
}

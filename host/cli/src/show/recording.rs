//! A recording's tool calls as rows.

use std::time::{Duration, UNIX_EPOCH};

use sandplug::{
    recording::{Event, Exit, Header, Reader, Step},
    sandbox::FailureKind,
};

use super::{
    entry::Entry,
    host_calls::HostCalls,
    import::Import,
    text::{clock, line},
    timeline::{Fault, Timeline},
};

/// The last that RFC 3339 can write.
const LAST_SECOND: Duration = Duration::from_secs(253_402_300_799);
/// Longer JSON is not parsed, as that would take many times its size.
const MAX_INDENTED_BYTES: usize = 256 << 10;

/// A title and a summary.
pub(super) fn heading(header: &Header) -> (String, String) {
    let start = header.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().min(LAST_SECOND);
    let start = humantime::format_rfc3339_seconds(UNIX_EPOCH + start);
    let title = line(format_args!("Recording of {} {}", header.plugin, header.version));
    (title, line(format_args!("Started at {start}. The plugin's digest is {}.", header.digest)))
}

struct Call {
    tool: String,
    at: Duration,
    /// Its last row, which has the result once there is one.
    end: Entry,
}

pub(super) fn read(mut reader: Reader, timeline: &mut Timeline) -> Result<(), Fault> {
    let (mut host_calls, mut current) = (HostCalls::default(), None);
    while let Some(Event { at, step }) = reader.next_event()? {
        match step {
            Step::Call { tool, input } => {
                let is_start = tool.is_empty();
                let (kind, title) =
                    if is_start { ("start", "the plugin") } else { ("call", &*tool) };
                let mut entry = Entry { is_call: true, ..Entry::new(clock(at), kind, title) };
                append_json(&mut entry, "input", if is_start { "" } else { &input });
                let end = Entry::new(String::new(), "end", title);
                timeline.add(entry);
                current = Some(Call { tool: line(tool), at, end });
            }
            Step::Import { function, arguments, result, took, is_ambient, is_redacted } => {
                let (interface, name) = function.split_once('#').unwrap_or(("", &function));
                let (arguments, result) = (&arguments, result.as_ref());
                let import = Import {
                    interface,
                    name,
                    arguments,
                    result,
                    at,
                    took,
                    is_ambient,
                    is_redacted,
                };
                host_calls.add(&import, timeline);
            }
            Step::Return(exit) => {
                if let (Exit::Returned(Ok(json)), Some(call)) = (exit, &mut current) {
                    append_json(&mut call.end, "result", &json);
                }
            }
            Step::End { error } => {
                let is_shown = |call: &Call| error.is_some() || !call.tool.is_empty();
                let Some(call) = current.take().filter(is_shown) else { continue };
                let mut end = Entry { time: clock(at), took: at.checked_sub(call.at), ..call.end };
                match error {
                    Some(it) => end.fail(it.kind() == FailureKind::Denied, it.code(), it.message()),
                    None => end.outcome = "ok".into(),
                }
                timeline.add(end);
            }
            Step::Stopped { reason } => {
                current = None;
                let note = Entry::note(format_args!("The recording stopped here: {reason}"));
                timeline.add(Entry { time: clock(at), ..note });
            }
        }
        timeline.make_room()?;
    }
    if current.is_some() {
        timeline.add(Entry::note("The recording ends in the middle of a call."));
    }
    Ok(())
}

/// On one line if that is short, and else indented.
fn append_json(entry: &mut Entry, label: &'static str, json: &str) {
    let is_indented = (100..MAX_INDENTED_BYTES).contains(&json.len());
    let parsed = is_indented.then(|| json.parse::<serde_json::Value>().ok());
    match parsed.flatten() {
        Some(value) => entry.append(label, format!("{value:#}").as_bytes()),
        None => entry.append(label, json.as_bytes()),
    }
}

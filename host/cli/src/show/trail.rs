//! An audit trail's events as rows. A decision and its outcome share one.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, Read},
    time::Duration,
};

use serde::Deserialize;

use super::{
    entry::{Entry, NO_END, Status},
    text::line,
    timeline::{Fault, Row, Timeline},
};

/// An event's target has at most 4 KiB, which JSON can make six times as long.
const MAX_LINE_BYTES: u64 = 1 << 20;
const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Event {
    time: String,
    plugin: String,
    tenant: String,
    instance: String,
    action: String,
    sandbox: Option<String>,
    #[serde(default)]
    target: String,
    denied: Option<String>,
    count: Option<u64>,
    id: Option<u64>,
    decision_id: Option<u64>,
    outcome: Option<String>,
    #[serde(default)]
    timed_out: bool,
    duration_ms: Option<f64>,
    error: Option<String>,
    exit_code: Option<i64>,
    signal: Option<i64>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

enum Line {
    Event(Box<Event>),
    Damaged,
    End,
}

pub(super) struct Trail {
    input: Box<dyn BufRead + Send>,
    label: String,
    line_number: u64,
    /// Until it is shown.
    first: Option<Line>,
}

impl Trail {
    /// Reads the first event, which tells a trail from any other file.
    pub(super) fn open(input: Box<dyn BufRead + Send>, label: String) -> Result<Self, Fault> {
        let mut trail = Self { input, label, line_number: 0, first: Some(Line::End) };
        let fault = match trail.next_line()? {
            event @ Line::Event(_) => return Ok(Self { first: Some(event), ..trail }),
            Line::End => "has no events",
            Line::Damaged => "is neither a recording nor an audit trail",
        };
        let advice = "name a file that `--record` or `--audit` has written";
        Err(Fault::Unusable(format!("{} {fault}; {advice}", trail.label)))
    }

    /// A title and a summary.
    pub(super) fn heading(&self) -> (String, String) {
        (line(format_args!("Audit trail {}", self.label)), "Times are in UTC.".into())
    }

    pub(super) fn read(mut self, timeline: &mut Timeline) -> Result<(), Fault> {
        let (mut rows, mut damaged) = (Rows::default(), None);
        let mut next = self.first.take().unwrap_or(Line::End);
        loop {
            match next {
                Line::Event(event) => rows.add(&event, timeline),
                // After a crash the next run appends to a torn line, and the rest is sound.
                Line::Damaged => {
                    let number = self.line_number;
                    timeline.add(Entry::note(format_args!("Line {number} is not an audit event.")));
                    damaged = damaged.or(Some(number));
                }
                Line::End => break,
            }
            timeline.make_room()?;
            next = self.next_line()?;
        }
        damaged.map_or(Ok(()), |number| {
            let fault = format!("{} is damaged at line {number}; the rest is shown", self.label);
            Err(Fault::Skipped(fault))
        })
    }

    fn next_line(&mut self) -> Result<Line, Fault> {
        loop {
            let mut bytes = Vec::new();
            let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
            let unreadable = |error| Fault::unreadable(&self.label, &error);
            let length = read.map_err(unreadable)? as u64;
            self.line_number += 1;
            let is_whole = bytes.ends_with(b"\n");
            if length == MAX_LINE_BYTES && !is_whole {
                // A file that is no trail may have no end to its first line.
                if self.first.is_none() {
                    self.input.skip_until(b'\n').map_err(unreadable)?;
                }
                return Ok(Line::Damaged);
            }
            let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            if json.is_empty() && is_whole {
                continue;
            }
            return match (serde_json::from_slice(json), serde_json::from_slice(json)) {
                (Ok(Versioned { version: VERSION }), Ok(event)) => Ok(Line::Event(event)),
                (Ok(Versioned { version }), Ok(_)) if version > VERSION => Err(Fault::Unusable(
                    format!("{} is from a newer release of Sandplug; upgrade", self.label),
                )),
                (Err(error), _) if error.is_eof() && !is_whole => Ok(Line::End),
                _ => Ok(Line::Damaged),
            };
        }
    }
}

#[derive(Default)]
struct Rows {
    /// The day, instance, plugin and tenant of the last row.
    context: String,
    /// By instance and id, for as long as the timeline holds them.
    decisions: HashMap<(String, u64), Row>,
    in_order: VecDeque<((String, u64), Row)>,
}

impl Rows {
    fn add(&mut self, event: &Event, timeline: &mut Timeline) {
        while let Some((key, row)) = self.in_order.pop_front_if(|it| !timeline.holds(it.1)) {
            // A process id can come again, and with it the key.
            if self.decisions.get(&key) == Some(&row) {
                self.decisions.remove(&key);
            }
        }
        let key = |id| (line(&event.instance), id);
        if let Some(row) = event.decision_id.and_then(|id| self.decisions.remove(&key(id))) {
            return timeline.edit(row, |entry| add_outcome(entry, event));
        }
        let (day, time) = event.time.split_once('T').unwrap_or_default();
        let time = line(
            time.chars().filter(|it| "0123456789:.".contains(*it)).take(12).collect::<String>(),
        );
        let Event { instance, plugin, tenant, .. } = event;
        let context = line(format_args!("{instance} of {plugin}, for {tenant}, on {day}"));
        if context != self.context {
            timeline.add(Entry { is_call: true, ..Entry::new(time.clone(), "instance", &context) });
            self.context = context;
        }
        let row = timeline.add(entry(event, time));
        if let Some(id) = event.id {
            self.decisions.insert(key(id), row);
            self.in_order.push_back((key(id), row));
        }
    }
}

fn entry(event: &Event, time: String) -> Entry {
    let mut entry = Entry::new(time, &event.action, "");
    entry.set_title("target", &event.target);
    entry.is_call = event.action == "tool.call";
    entry.place = event.sandbox.iter().map(|id| line(format_args!("sandbox {id}"))).collect();
    if let Some(count) = event.count.filter(|count| *count > 1) {
        entry.title = line(format_args!("{}, {count} times", entry.title));
    }
    match &event.denied {
        Some(code) => entry.fail(true, code, ""),
        None if event.action == "instance.trap" => entry.status = Status::Failed,
        None => {}
    }
    // Its decision is too far back, or in an earlier file.
    if let Some(id) = event.decision_id {
        entry.title = format!("the action with the id {id}");
        add_outcome(&mut entry, event);
    }
    entry
}

fn add_outcome(entry: &mut Entry, event: &Event) {
    entry.took = event.duration_ms.and_then(|it| Duration::try_from_secs_f64(it / 1000.0).ok());
    match &event.error {
        Some(code) => entry.fail(code.starts_with("policy."), code, ""),
        None if event.timed_out => entry.end(Status::Failed, "timed out"),
        None if event.outcome.as_deref() == Some("unknown") => entry.end(Status::Fine, NO_END),
        None => entry.exit(event.exit_code, event.signal),
    }
}

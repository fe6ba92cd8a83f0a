//! Text that is not ours: bounded, and with nothing in it that acts.

use std::{
    collections::VecDeque,
    fmt::{self, Display, Write as _},
    time::Duration,
};

use crate::print::escape_controls;

const MAX_LINE_BYTES: usize = 400;
/// Of the start of some output, and again of its end.
const KEPT_BYTES: usize = 16 << 10;

/// Spells out control characters, and those that break or reorder a line without being seen.
pub(super) fn visible(text: &str) -> String {
    let mut text = escape_controls(text);
    for mark in ['\u{61c}', '\u{200e}', '\u{200f}', '\u{2028}', '\u{2029}'] {
        if text.contains(mark) {
            text = text.replace(mark, &format!("\\u{:04x}", u32::from(mark)));
        }
    }
    text
}

/// The start of a value, on one line. The rest is never formatted.
pub(super) fn line(value: impl Display) -> String {
    let mut start = Start(String::new());
    if write!(start, "{value}").is_err() {
        start.0.push('…');
    }
    visible(&start.0).replace('\n', "\\n").replace('\t', "    ")
}

struct Start(String);

impl fmt::Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_LINE_BYTES.saturating_sub(self.0.len());
        let (fits, rest) = text.split_at(text.floor_char_boundary(room));
        self.0.push_str(fits);
        if rest.is_empty() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// The start and the end of output of any length.
#[derive(Default)]
pub(super) struct Excerpt {
    start: Vec<u8>,
    end: VecDeque<u8>,
    pub(super) total_bytes: u64,
}

impl Excerpt {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.start.len()));
        self.start.extend(first);
        self.end.extend(rest.split_at(rest.len().saturating_sub(KEPT_BYTES)).1);
        self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES));
    }

    pub(super) fn kept_bytes(&self) -> usize {
        self.start.len() + self.end.len()
    }

    pub(super) fn is_cut(&self) -> bool {
        self.total_bytes > self.kept_bytes() as u64
    }

    /// It says where it was cut.
    pub(super) fn text(&self) -> String {
        let mut bytes = self.start.clone();
        if self.is_cut() {
            let cut = size(self.total_bytes - self.kept_bytes() as u64);
            bytes.extend(format!("\n[… {cut} left out …]\n").bytes());
        }
        bytes.extend(&self.end);
        let text = String::from_utf8_lossy(&bytes);
        let strange = text.matches(['\0', char::REPLACEMENT_CHARACTER]).count();
        if strange > 8 && strange > bytes.len() / 8 {
            return format!("[{} of binary data]", size(self.total_bytes));
        }
        visible(text.trim_end_matches(['\r', '\n']))
    }
}

#[allow(clippy::cast_precision_loss, reason = "it is rounded anyway")]
pub(super) fn size(bytes: u64) -> String {
    let units = [("GiB", 1_u64 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.iter().find(|unit| bytes >= unit.1) {
        Some((name, unit)) => format!("{:.1} {name}", bytes as f64 / *unit as f64),
        None => format!("{bytes} B"),
    }
}

pub(super) fn duration(time: Duration) -> String {
    match time.as_millis() {
        0 => "<1 ms".into(),
        millis @ 1..1000 => format!("{millis} ms"),
        1000..60_000 => format!("{:.1} s", time.as_secs_f64()),
        _ => format!("{} min {} s", time.as_secs() / 60, time.as_secs() % 60),
    }
}

/// Such as `1:02.345`.
pub(super) fn clock(time: Duration) -> String {
    format!("{}:{:02}.{:03}", time.as_secs() / 60, time.as_secs() % 60, time.subsec_millis())
}

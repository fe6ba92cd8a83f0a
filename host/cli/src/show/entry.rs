//! One row of a timeline.

use std::{fmt::Display, time::Duration};

use super::text::{Excerpt, duration, line};

/// What a row says until its end is known.
pub(super) const NO_END: &str = "no end seen";
const MAX_PARTS: usize = 64;
const MAX_IMAGE_BYTES: usize = 8 << 20;
/// Roughly what a row takes with no parts.
const ROW_BYTES: usize = 2048;

/// Its strings have all been through [`line`].
#[derive(Default)]
pub(super) struct Entry {
    pub(super) time: String,
    /// A word or two, such as `command`.
    pub(super) kind: String,
    pub(super) title: String,
    /// Which sandbox.
    pub(super) place: String,
    pub(super) outcome: String,
    pub(super) status: Status,
    pub(super) took: Option<Duration>,
    /// Whether it starts a tool call.
    pub(super) is_call: bool,
    pub(super) is_redacted: bool,
    pub(super) parts: Vec<Part>,
    /// Whether it had more parts than it can hold.
    pub(super) is_cut: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    #[default]
    Fine,
    Failed,
    Denied,
}

pub(super) enum Part {
    Text { label: &'static str, content: Excerpt },
    Image { media_type: &'static str, bytes: Vec<u8> },
}

impl Entry {
    pub(super) fn new(time: String, kind: impl Display, title: impl Display) -> Self {
        Self { time, kind: line(kind), title: line(title), ..Self::default() }
    }

    /// A warning about the file itself.
    pub(super) fn note(text: impl Display) -> Self {
        Self { status: Status::Failed, ..Self::new(String::new(), "note", text) }
    }

    /// Text that is too long for a title also becomes a part.
    pub(super) fn set_title(&mut self, label: &'static str, text: &str) {
        let text = text.trim();
        let first = text.lines().next().unwrap_or_default();
        self.title = line(format_args!("{first}{}", if first == text { "" } else { " …" }));
        if self.title.ends_with('…') {
            self.append(label, text.as_bytes());
        }
    }

    pub(super) fn end(&mut self, status: Status, outcome: impl Display) {
        (self.status, self.outcome) = (status, line(outcome));
    }

    pub(super) fn exit(&mut self, code: Option<i64>, signal: Option<i64>) {
        match (code, signal) {
            (_, Some(signal)) => self.end(Status::Failed, format_args!("signal {signal}")),
            (Some(0), _) => self.end(Status::Fine, "exit 0"),
            (Some(code), _) => self.end(Status::Failed, format_args!("exit {code}")),
            (None, None) => self.end(Status::Fine, "ok"),
        }
    }

    pub(super) fn fail(&mut self, is_denied: bool, code: &str, message: &str) {
        if is_denied {
            self.end(Status::Denied, format_args!("denied: {code}"));
        } else {
            self.end(Status::Failed, format_args!("failed: {code}"));
        }
        self.append("error", message.as_bytes());
        self.append("error", if message.is_empty() { b"" } else { b"\n" });
    }

    /// Adds to the part with this label.
    pub(super) fn append(&mut self, label: &'static str, bytes: &[u8]) {
        let known = self.parts.iter_mut().find_map(|part| match part {
            Part::Text { label: other, content } if *other == label => Some(content),
            _ => None,
        });
        if let Some(content) = known {
            content.push(bytes);
        } else if !bytes.is_empty() {
            let mut content = Excerpt::default();
            content.push(bytes);
            self.add_part(Part::Text { label, content });
        }
    }

    /// Adds a whole file, which may be an image.
    pub(super) fn attach(&mut self, label: &'static str, bytes: &[u8]) {
        match image_type(bytes) {
            Some(_) if self.bytes() + bytes.len() > MAX_IMAGE_BYTES => self.is_cut = true,
            Some(media_type) => self.add_part(Part::Image { media_type, bytes: bytes.into() }),
            None => self.append(label, bytes),
        }
    }

    fn add_part(&mut self, part: Part) {
        if self.parts.len() < MAX_PARTS {
            self.parts.push(part);
        } else {
            self.is_cut = true;
        }
    }

    /// What follows the outcome.
    pub(super) fn remarks(&self) -> Vec<String> {
        let remarks = [
            self.took.map(duration),
            Some(self.place.clone()).filter(|place| !place.is_empty()),
            self.is_redacted.then(|| "a secret was redacted".into()),
            self.is_cut.then(|| "images or output left out".into()),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// Roughly the memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        let parts = self.parts.iter().map(|part| match part {
            Part::Text { content, .. } => content.kept_bytes(),
            Part::Image { bytes, .. } => bytes.len(),
        });
        ROW_BYTES + parts.sum::<usize>()
    }
}

/// By the content and not by what it claims to be. SVG is left out, since it can hold a script.
pub(super) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

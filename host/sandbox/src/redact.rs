//! Keeping known secrets out of text, also where it comes in pieces.

use std::{borrow::Cow, mem, sync::Arc};

use bstr::ByteSlice;
use bytes::Bytes;
use serde_json::Value;

use crate::Failure;

/// What stands in the place of a secret.
pub const MARK: &str = "[redacted]";

/// Knows each value as it is, and as it stands in JSON. Clones are cheap.
#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<[String]>>);

impl Redactor {
    /// Looks for each of `values`.
    pub fn new<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let spellings = values.flat_map(|value| {
            let quoted = Value::from(value).to_string();
            [value.to_owned(), quoted.get(1..quoted.len() - 1).unwrap_or(value).to_owned()]
        });
        let mut spellings: Vec<_> = spellings.collect();
        // Longest first, since one may hold another.
        spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        spellings.dedup();
        Self((!spellings.is_empty()).then(|| spellings.into()))
    }

    /// Whether it knows no value.
    pub fn is_idle(&self) -> bool {
        self.0.is_none()
    }

    fn values(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Replaces each value with `[redacted]`.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.values().iter().fold(bytes.into(), |bytes, value| {
            if bytes.contains_str(value) { bytes.replace(value, MARK).into() } else { bytes }
        })
    }

    /// Like [`bytes`](Self::bytes), and also replaces a long start or end of a value, which a cut leaves.
    pub fn with_fragments<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        const LONG: usize = 12;
        self.values().iter().map(String::as_bytes).fold(self.bytes(bytes), |bytes, value| {
            let ends = value.first_chunk::<LONG>().zip(value.last_chunk::<LONG>());
            if !ends
                .is_some_and(|(start, end)| bytes.contains_str(start) || bytes.contains_str(end))
            {
                return bytes;
            }
            let parts = (LONG..value.len()).rev().flat_map(|length| {
                [value.split_at(length).0, value.split_at(value.len() - length).1]
            });
            parts.fold(bytes.into_owned(), |bytes, part| bytes.replace(part, MARK)).into()
        })
    }

    /// Like [`bytes`](Self::bytes), for text.
    pub fn text(&self, text: String) -> String {
        match self.bytes(text.as_bytes()) {
            Cow::Owned(redacted) => redacted.to_str_lossy().into_owned(),
            Cow::Borrowed(_) => text,
        }
    }

    /// Redacts each string in a value.
    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.json(member)),
            _ => {}
        }
    }

    /// Redacts a failure's code and message.
    pub fn failure(&self, failure: &Failure) -> Failure {
        let [code, message] = [failure.code(), failure.message()].map(|it| self.text(it.into()));
        Failure::new(failure.kind(), code, message)
    }

    /// How many bytes at the end could be the start of a value.
    fn undecided_length(&self, bytes: &[u8]) -> usize {
        let start_of = |value: &String| {
            let mut starts =
                (1..value.len()).rev().filter_map(|length| value.as_bytes().get(..length));
            starts.find(|start| bytes.ends_with(start)).map(<[u8]>::len)
        };
        self.values().iter().filter_map(start_of).max().unwrap_or(0)
    }

    /// At least that many, chosen without comparing the bytes with any value.
    fn undecided_length_for_any_value(&self, bytes: &[u8]) -> usize {
        let longest = self.values().first().map_or(0, |value| value.len().saturating_sub(1));
        let spans_lines = self.values().iter().any(|value| value.contains('\n'));
        bytes.iter().rev().take(longest).take_while(|&&byte| spans_lines || byte != b'\n').count()
    }
}

/// Redacts a stream, in which a value may lie across two chunks.
#[derive(Default)]
pub struct Redacting {
    redactor: Redactor,
    held: Vec<u8>,
    is_reader_trusted: bool,
}

impl Redacting {
    /// Starts a stream, which holds back the end of an unfinished line.
    ///
    /// Where it is cut says nothing about the values. Otherwise a reader who can choose the
    /// content could guess them, a byte at a time.
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, held: Vec::new(), is_reader_trusted: false }
    }

    /// Starts a stream for the embedder, which holds back only what could be the start of a value.
    pub fn for_embedder(redactor: Redactor) -> Self {
        Self { is_reader_trusted: true, ..Self::new(redactor) }
    }

    /// Takes the next chunk, and returns what is now safe to pass on.
    pub fn push(&mut self, chunk: Bytes) -> Bytes {
        if self.redactor.is_idle() {
            return chunk;
        }
        self.held.extend_from_slice(&chunk);
        let mut clear = self.redactor.bytes(&self.held).into_owned();
        let undecided = if self.is_reader_trusted {
            self.redactor.undecided_length(&clear)
        } else {
            self.redactor.undecided_length_for_any_value(&clear)
        };
        self.held = clear.split_off(clear.len() - undecided);
        clear.into()
    }

    /// Returns what was held back.
    pub fn finish(&mut self) -> Bytes {
        mem::take(&mut self.held).into()
    }
}

/// Redacts a stream whose pieces can't be held back.
///
/// Of a value that lies across pieces, only the first few bytes can stay.
pub struct PieceRedactor {
    redactor: Redactor,
    /// The end of the stream so far, if that could be the start of a value.
    started: Vec<u8>,
}

impl PieceRedactor {
    /// Fewer bytes than this that match a value's start are taken for chance.
    const TELLING_BYTES: usize = 8;

    /// Starts a stream.
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, started: Vec::new() }
    }

    /// Takes the next piece. It comes back borrowed if it holds no secret.
    pub fn push<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, [u8]> {
        let earlier = self.started.len();
        let seen = [&mem::take(&mut self.started), piece].concat();
        let finished = (0..earlier).filter_map(|start| {
            let rest = seen.get(start..)?;
            let value = self.redactor.values().iter().find(|it| rest.starts_with(it.as_bytes()))?;
            (start + value.len()).checked_sub(earlier)
        });
        let head = finished.max().unwrap_or(0);
        let undecided = self.redactor.undecided_length(&seen);
        self.started = seen.split_at(seen.len() - undecided).1.into();
        let tail = if undecided < Self::TELLING_BYTES { 0 } else { undecided.min(piece.len()) };
        if head + tail == 0 {
            return self.redactor.with_fragments(piece);
        }
        let middle = piece.get(head..piece.len() - tail).unwrap_or_default();
        let mark = |length: usize| if length > 0 { MARK.as_bytes() } else { &[] };
        [mark(head), &self.redactor.with_fragments(middle), mark(tail)].concat().into()
    }
}

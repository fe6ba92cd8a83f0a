//! How much a result may hold, and how much of something fits.

use std::io;

use bstr::ByteSlice;
use sandplug_guest::{Failure, Result, json, settings};
use serde::Serialize;

use crate::shorten;

/// A host allows a result 64 MiB.
const MAX_BYTES: usize = 63 << 20;
/// For a `false` in place of a `true`, a longer number, and the code in front of a message.
const SLACK_BYTES: usize = 64;

/// The settings of a plugin that has no others.
#[json]
pub struct Settings {
    #[serde(default, rename = "result-size")]
    result_size: ResultSize,
}

/// The most text in one result, in whole KiB or MiB, such as `64KiB`. Default: `32KiB`.
#[json]
#[derive(Clone, Copy, Debug)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^[1-9][0-9]{0,8} ?[KkMm][Ii]?[Bb]?$"))]
pub struct ResultSize(usize);

impl ResultSize {
    /// The one in [`Settings`].
    pub fn as_set() -> Result<Self, Failure> {
        settings().map(|settings: Settings| settings.result_size)
    }

    /// In bytes.
    pub fn bytes(self) -> usize {
        self.0
    }

    /// What is left beside the fixed parts of a result.
    pub fn room_beside(self, fixed: &impl Serialize) -> usize {
        self.0.saturating_sub(json_size(fixed) + SLACK_BYTES)
    }

    /// Has `build` make a result, whose contents take at most the room that it is given.
    pub fn fill<T: Serialize>(self, build: impl Fn(usize) -> T) -> T {
        build(self.room_beside(&build(0)))
    }

    /// Holds a failure's message to this size too, since it may quote an input or an output.
    pub fn bound_failure<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(Failure::from).map_err(|failure| {
            let message = shorten(failure.message(), self.room_beside(&failure.code()));
            Failure::new(failure.kind(), failure.code(), message).into()
        })
    }
}

impl Default for ResultSize {
    fn default() -> Self {
        Self(32 << 10)
    }
}

impl TryFrom<String> for ResultSize {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let count: usize = text.trim_end_matches(|it: char| !it.is_ascii_digit()).parse()?;
        let unit = if text.contains(['M', 'm']) { 1 << 20 } else { 1 << 10 };
        Ok(Self(count.saturating_mul(unit).min(MAX_BYTES)))
    }
}

impl From<ResultSize> for String {
    fn from(size: ResultSize) -> Self {
        format!("{}KiB", size.0 >> 10)
    }
}

/// The size of a value as JSON.
pub fn json_size(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    // A value with no JSON form fails again when the tool returns it.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

/// As many of the first items as fit.
pub fn fitting_items<T: Serialize + Clone>(items: &[T], mut room: usize) -> Vec<T> {
    items.iter().take_while(|item| spend(&mut room, json_size(item) + 1)).cloned().collect()
}

/// How many bytes at the start fit in a JSON string. They end between characters.
pub fn fitting_start(text: &[u8], mut room: usize) -> usize {
    let fitting = text.char_indices().take_while(|&(.., it)| spend(&mut room, escaped_size(it)));
    fitting.last().map_or(0, |(_, end, _)| end)
}

/// The same, at the end.
pub fn fitting_end(text: &[u8], mut room: usize) -> usize {
    let backwards = text.char_indices().rev();
    let fitting = backwards.take_while(|&(.., it)| spend(&mut room, escaped_size(it)));
    fitting.last().map_or(0, |(start, ..)| text.len() - start)
}

/// The size of some bytes in a JSON string.
pub(crate) fn text_size(text: &[u8]) -> usize {
    text.chars().map(escaped_size).sum()
}

fn escaped_size(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
}

fn spend(room: &mut usize, cost: usize) -> bool {
    room.checked_sub(cost).map(|left| *room = left).is_some()
}

//! What a cell gives.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::Value;

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_FORMATS: usize = 64;

/// Something that a cell showed, in each format that it has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CellResult {
    /// Whether it is the value of the cell's last expression.
    pub is_main: bool,
    /// By media type, such as `text/plain`, `text/html` or `image/png`. Images are not base64.
    pub formats: BTreeMap<String, Bytes>,
}

impl CellResult {
    /// A data frame, as a JSON object with a list for each column. What is not finite is null.
    pub const TABLE: &str = "application/vnd.sandplug.table+json";

    /// From a Jupyter bundle, in which binary formats are base64.
    pub fn from_bundle(is_main: bool, bundle: impl IntoIterator<Item = (String, Value)>) -> Self {
        let formats = bundle.into_iter().filter_map(|(media_type, value)| {
            let is_binary = media_type == "application/pdf"
                || (media_type.starts_with("image/") && !media_type.ends_with("xml"));
            let content = match value {
                Value::Null => return None,
                Value::String(text) if is_binary => {
                    BASE64_STANDARD.decode(text.replace('\n', "")).ok()?
                }
                Value::String(text) if !media_type.ends_with("json") => text.into_bytes(),
                value => value.to_string().into_bytes(),
            };
            Some((media_type, content.into()))
        });
        Self { is_main, formats: formats.take(MAX_FORMATS).collect() }
    }

    /// Its `text/plain`.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.formats.get("text/plain")?).ok()
    }

    pub(super) fn size(&self) -> usize {
        self.formats.iter().map(|(media_type, content)| media_type.len() + content.len()).sum()
    }
}

/// An exception that ended a cell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CellError {
    /// Its type, such as `ZeroDivisionError`.
    pub name: String,
    /// What it says.
    pub message: String,
    /// Where it came from.
    pub traceback: String,
}

impl CellError {
    /// Keeps the last 64 KiB of each part.
    pub fn new(name: &str, message: &str, traceback: &str) -> Self {
        let [name, message, traceback] = [name, message, traceback].map(|text| {
            let cut = text.ceil_char_boundary(text.len().saturating_sub(MAX_ERROR_BYTES));
            text.split_at(cut).1.into()
        });
        Self { name, message, traceback }
    }
}

/// How a cell ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CellEnd {
    /// The exception, unless it was the interrupt.
    pub error: Option<CellError>,
    /// Whether its timeout or its caller interrupted it.
    pub interrupted: bool,
    /// Whether it was the timeout.
    pub timed_out: bool,
    /// Whether the kernel died or had to be replaced, so that its variables are lost.
    pub state_lost: bool,
}

/// The next thing that a cell did. The WIT mirrors this list, so it never grows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CellEvent {
    /// Bytes from standard output.
    Stdout(Bytes),
    /// Bytes from standard error.
    Stderr(Bytes),
    /// Something that it showed.
    Shown(CellResult),
    /// This many bytes of output or results were dropped, for want of room.
    Dropped(u64),
    /// It ended, and all else has been read.
    Ended(CellEnd),
}

/// What a finished cell gave.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Execution {
    /// Standard output.
    pub stdout: Vec<u8>,
    /// Standard error.
    pub stderr: Vec<u8>,
    /// What it showed, in order.
    pub results: Vec<CellResult>,
    /// How much there was no room to keep.
    pub dropped_bytes: u64,
    /// How it ended.
    pub end: CellEnd,
}

impl Execution {
    /// The value of its last expression, as text.
    pub fn text(&self) -> Option<&str> {
        self.results.iter().find(|result| result.is_main)?.text()
    }
}

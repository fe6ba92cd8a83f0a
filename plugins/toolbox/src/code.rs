//! Running a cell in the code interpreter.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_guest::{Result, interpreter::CellResult, json, tool};

use crate::workspace::{self, Key};

#[json]
pub(crate) struct Ran {
    /// The value of its last expression, if it has one.
    text: Option<String>,
    stdout: String,
    stderr: String,
    /// All that it showed, each by media type. PNG, JPEG and PDF are base64.
    results: Vec<BTreeMap<String, String>>,
    /// The exception that ended it.
    error: Option<Exception>,
    /// Whether `timeout_ms` interrupted it.
    timed_out: bool,
    /// Whether the interpreter died, so that all variables are lost. Files are not.
    state_lost: bool,
    /// How much output there was no room for.
    dropped_bytes: u64,
}

#[json]
struct Exception {
    name: String,
    message: String,
    traceback: String,
}

/// Runs code as a notebook cell does, and returns its output, its value and its charts.
///
/// Variables and imports last between calls, also after an error or a timeout.
#[tool]
pub(crate) fn run_code(
    /// The cell's source.
    code: String,
    /// Default: `python`, which every sandbox has.
    language: Option<String>,
    /// Interrupts it after this many milliseconds.
    timeout_ms: Option<NonZeroU32>,
    workspace: Option<Key>,
) -> Result<Ran> {
    let timeout = timeout_ms.map(|millis| Duration::from_millis(millis.get().into()));
    let language = language.unwrap_or_else(|| "python".into());
    let ran = workspace::with(workspace, |sandbox| {
        Ok(sandbox.code(code).language(language).timeout(timeout).run()?)
    })?;
    Ok(Ran {
        text: ran.text().map(Into::into),
        stdout: String::from_utf8_lossy(&ran.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&ran.stderr).into_owned(),
        results: ran.results.into_iter().map(formats).collect(),
        error: ran.end.exception.map(|it| Exception {
            name: it.name,
            message: it.message,
            traceback: it.traceback,
        }),
        timed_out: ran.end.timed_out,
        state_lost: ran.end.state_lost,
        dropped_bytes: ran.dropped_bytes,
    })
}

fn formats(result: CellResult) -> BTreeMap<String, String> {
    let as_text = |(media_type, content): (String, Vec<u8>)| {
        let is_binary = media_type == "application/pdf"
            || (media_type.starts_with("image/") && !media_type.ends_with("xml"));
        let text = if is_binary {
            BASE64_STANDARD.encode(content)
        } else {
            String::from_utf8_lossy(&content).into_owned()
        };
        (media_type, text)
    };
    result.formats.into_iter().map(as_text).collect()
}

//! Telling the embedder what is going on.

use crate::{Level, host::reporting};

/// Logs one message.
///
/// Logs, progress and what the plugin prints share one allowance per call, `limits.log`.
pub fn log(level: Level, message: impl AsRef<str>) {
    reporting::log(level, message.as_ref());
}

/// Reports what the tool is doing.
pub fn progress(message: impl AsRef<str>) {
    reporting::progress(message.as_ref(), None, None);
}

/// Reports what the tool is doing, and how much is done of a total that may be unknown.
pub fn progress_of(message: impl AsRef<str>, done: f64, total: impl Into<Option<f64>>) {
    reporting::progress(message.as_ref(), Some(done), total.into());
}

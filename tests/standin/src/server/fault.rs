//! Faults that a test can ask a stand-in for.

use std::{path::Path, time::Duration};

/// Which requests a [`Fault`] strikes.
#[derive(Clone, Debug)]
pub struct Rule {
    method: String,
    prefix: String,
    skip: usize,
    times: usize,
}

impl Rule {
    /// The next request with this method whose path is `prefix`, or under it.
    pub fn on(method: impl Into<String>, prefix: impl Into<String>) -> Self {
        Self { method: method.into(), prefix: prefix.into(), skip: 0, times: 1 }
    }

    /// Strikes this many requests. Default: one.
    #[must_use]
    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Strikes until the faults are cleared.
    #[must_use]
    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    /// Lets this many matching requests pass first.
    #[must_use]
    pub fn skip(mut self, requests: usize) -> Self {
        self.skip = requests;
        self
    }

    /// Counts a request against the rule, and says whether it is struck.
    pub(crate) fn applies_to(&mut self, method: &str, path: &str) -> bool {
        // By whole parts, or `/files` would strike `/filesystem.Filesystem` too.
        if self.times == 0 || method != self.method || !Path::new(path).starts_with(&self.prefix) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times -= 1;
        true
    }
}

/// What goes wrong with a request.
///
/// A frame is one message of a stream, or one chunk of any other body.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers this instead of serving.
    Respond {
        /// The HTTP status.
        status: u16,
        /// Names and values.
        headers: Vec<(String, String)>,
        /// The whole body.
        body: Vec<u8>,
    },
    /// Serves at once, and answers late.
    Delay(Duration),
    /// Neither serves nor answers.
    Freeze,
    /// Serves, then cuts the connection without an answer.
    DropAnswer,
    /// Goes silent, and keeps the connection open.
    Stall {
        /// How many frames arrive first.
        after_frames: usize,
    },
    /// Cuts the connection in the middle of the body.
    Cut {
        /// How many frames arrive first.
        after_frames: usize,
    },
    /// Ends the HTTP body cleanly, but early.
    End {
        /// How many frames arrive first.
        after_frames: usize,
    },
    /// Stops the body at any byte.
    Truncate {
        /// How many bytes arrive first.
        after_bytes: usize,
        /// Whether the HTTP body ends as if it were whole, or the connection is cut.
        cleanly: bool,
    },
    /// Sends the body in chunks that end at arbitrary bytes.
    Split {
        /// Decides where.
        seed: u64,
    },
}

impl Fault {
    /// An answer with this status, and no headers or body yet.
    pub fn status(status: u16) -> Self {
        Self::Respond { status, headers: Vec::new(), body: Vec::new() }
    }

    /// Adds a header to a [`Respond`](Self::Respond).
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        if let Self::Respond { headers, .. } = &mut self {
            headers.push((name.into(), value.into()));
        }
        self
    }

    /// Sets the body of a [`Respond`](Self::Respond).
    #[must_use]
    pub fn body(mut self, content: impl Into<Vec<u8>>) -> Self {
        if let Self::Respond { body, .. } = &mut self {
            *body = content.into();
        }
        self
    }
}

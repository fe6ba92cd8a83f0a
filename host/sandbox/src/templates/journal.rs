//! A build's log, whose end explains a failure.

use std::fmt::Display;

use crate::{Failure, FailureKind};

const TAIL_BYTES: usize = 2048;

/// Gets a build's output in pieces, which need not be whole lines.
pub type Log<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// What a provider writes a build's log to.
pub struct Journal<'a> {
    log: Log<'a>,
    tail: String,
}

impl<'a> Journal<'a> {
    /// An empty one.
    pub fn new(log: Log<'a>) -> Self {
        Self { log, tail: String::new() }
    }

    /// Passes text on.
    pub fn write(&mut self, text: &str) {
        (self.log)(text);
        self.tail.push_str(text);
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL_BYTES)));
    }

    /// The failure of the build at `place`, such as a [step's name](super::Recipe::name_of).
    pub fn failure(&self, place: &str, cause: impl Display) -> Failure {
        let message = format!("the build failed at {place}: {cause}\n{}", self.tail);
        Failure::new(FailureKind::Failed, "template.build-failed", message.trim_end())
    }
}

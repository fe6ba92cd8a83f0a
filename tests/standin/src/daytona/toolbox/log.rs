//! A process's output, as numbered frames of which the oldest may be evicted.

use std::collections::VecDeque;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::daytona::{Refusal, wire::Outcome};

#[derive(Clone)]
pub(super) struct Frame {
    /// From 1. As a position, it means "after this frame".
    pub(super) number: u64,
    pub(super) channel: &'static str,
    pub(super) bytes: Bytes,
    timestamp: i64,
}

pub(super) struct Log {
    frames: VecDeque<Frame>,
    pub(super) evicted: u64,
    room: usize,
    /// How the process ended, as the members of its record. No frame comes after it.
    pub(super) end: Option<Value>,
}

impl Log {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { frames: VecDeque::new(), evicted: 0, room: max_bytes, end: None }
    }

    pub(super) fn push(&mut self, channel: &'static str, bytes: Vec<u8>) {
        while self.room < bytes.len()
            && let Some(oldest) = self.frames.pop_front()
        {
            (self.room, self.evicted) = (self.room + oldest.bytes.len(), oldest.number);
        }
        self.room = self.room.saturating_sub(bytes.len());
        let (number, timestamp) = (self.last() + 1, chrono::Utc::now().timestamp_millis());
        // A short read would otherwise keep its whole buffer.
        let bytes = bytes.into_boxed_slice().into();
        self.frames.push_back(Frame { number, channel, bytes, timestamp });
    }

    pub(super) fn last(&self) -> u64 {
        self.evicted + self.frames.len() as u64
    }

    /// The surviving frames after a position.
    pub(super) fn after(&self, position: u64) -> impl Iterator<Item = &Frame> {
        let skipped = usize::try_from(position.saturating_sub(self.evicted)).unwrap_or(usize::MAX);
        self.frames.range(skipped.min(self.frames.len())..)
    }

    pub(super) fn first_available(&self) -> Option<String> {
        (self.evicted > 0).then(|| cursor(self.evicted + 1))
    }

    /// An absent or empty cursor is the start.
    pub(super) fn position(&self, cursor: Option<&str>) -> Outcome<u64> {
        let Some(text) = cursor.filter(|text| !text.is_empty()) else { return Ok(0) };
        let number =
            text.strip_prefix("f+").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let known = number.filter(|&number| number <= self.last());
        known.ok_or_else(|| Refusal::new(400, "INVALID_CURSOR", "the cursor is invalid"))
    }
}

/// With a character that must be escaped in a query.
pub(super) fn cursor(position: u64) -> String {
    format!("f+{position:x}")
}

impl Frame {
    pub(super) fn view(&self, is_base64: bool) -> Value {
        let data = if is_base64 {
            BASE64_STANDARD.encode(&self.bytes)
        } else {
            String::from_utf8_lossy(&self.bytes).into()
        };
        let (cursor, channel, timestamp) = (cursor(self.number), self.channel, self.timestamp);
        json!({ "cursor": cursor, "channel": channel, "data": data, "timestamp": timestamp })
    }
}

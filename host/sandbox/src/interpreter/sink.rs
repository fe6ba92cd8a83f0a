//! A cell's unread output, in bounded memory.

use std::{collections::VecDeque, mem};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{CellEnd, CellError, CellEvent, CellResult};
use crate::Result;

/// What an event costs besides its content, so that tiny ones cannot flood either.
const OVERHEAD: usize = size_of::<CellEvent>();
/// Small writes to one stream merge up to this size.
const MERGED_BYTES: usize = 4096;

/// Where a provider puts what a cell does. It never waits: what finds no room is counted.
pub struct Sink {
    pub(super) unread: watch::Sender<Unread>,
    pub(super) interrupt: CancellationToken,
}

pub(super) struct Unread {
    events: VecDeque<CellEvent>,
    /// Apart, so that a flood of text does not cost the results.
    text_room: usize,
    result_room: usize,
    dropped: u64,
    pub(super) end: CellEnd,
    /// Set once the provider has returned.
    pub(super) outcome: Option<Result<()>>,
}

impl Sink {
    pub(super) fn new(max_output: usize) -> Self {
        let room = max_output.saturating_add(OVERHEAD);
        let unread = Unread {
            events: VecDeque::new(),
            text_room: room,
            result_room: room,
            dropped: 0,
            end: CellEnd::default(),
            outcome: None,
        };
        Self { unread: watch::Sender::new(unread), interrupt: CancellationToken::new() }
    }

    /// Completes when the cell is to be interrupted.
    pub async fn interrupted(&self) {
        self.interrupt.cancelled().await;
    }

    /// Adds to its standard output.
    pub fn stdout(&self, bytes: &[u8]) {
        self.unread.send_modify(|unread| unread.push_text(false, bytes));
    }

    /// Adds to its standard error.
    pub fn stderr(&self, bytes: &[u8]) {
        self.unread.send_modify(|unread| unread.push_text(true, bytes));
    }

    /// Adds something that it showed.
    pub fn result(&self, result: CellResult) {
        self.unread.send_modify(|unread| {
            match unread.result_room.checked_sub(result.size() + OVERHEAD) {
                Some(left) => {
                    unread.result_room = left;
                    unread.events.push_back(CellEvent::Shown(result));
                }
                None => unread.count(result.size()),
            }
        });
    }

    /// Counts what the provider had to leave out.
    pub fn dropped(&self, bytes: usize) {
        self.unread.send_modify(|unread| unread.count(bytes));
    }

    /// Notes the exception that ends it.
    pub fn error(&self, error: CellError) {
        // Some providers report the interrupt so, and some cannot.
        if !(self.interrupt.is_cancelled() && error.name == "KeyboardInterrupt") {
            self.unread.send_modify(|unread| unread.end.error = Some(error));
        }
    }

    /// Notes that the kernel has been replaced.
    pub fn lose_state(&self) {
        self.unread.send_modify(|unread| unread.end.state_lost = true);
    }
}

impl Unread {
    pub(super) fn is_readable(&self) -> bool {
        !self.events.is_empty() || self.dropped > 0 || self.outcome.is_some()
    }

    pub(super) fn pop(&mut self) -> Option<Result<CellEvent>> {
        let event = match self.events.pop_front() {
            Some(event) => event,
            None if self.dropped > 0 => CellEvent::Dropped(mem::take(&mut self.dropped)),
            None => {
                return Some(self.outcome.clone()?.map(|()| CellEvent::Ended(self.end.clone())));
            }
        };
        match &event {
            CellEvent::Stdout(it) | CellEvent::Stderr(it) => self.text_room += it.len() + OVERHEAD,
            CellEvent::Shown(result) => self.result_room += result.size() + OVERHEAD,
            CellEvent::Dropped(_) | CellEvent::Ended(_) => {}
        }
        Some(Ok(event))
    }

    fn push_text(&mut self, is_stderr: bool, bytes: &[u8]) {
        let event = if is_stderr { CellEvent::Stderr } else { CellEvent::Stdout };
        let earlier = match (self.events.back_mut(), is_stderr) {
            (Some(CellEvent::Stdout(it)), false) | (Some(CellEvent::Stderr(it)), true) => {
                Some(it).filter(|it| it.len() < MERGED_BYTES)
            }
            _ => None,
        };
        let overhead = if earlier.is_some() { 0 } else { OVERHEAD };
        let (kept, rest) = bytes.split_at(bytes.len().min(self.text_room.saturating_sub(overhead)));
        if !kept.is_empty() {
            self.text_room -= kept.len() + overhead;
            match earlier {
                Some(earlier) => *earlier = [earlier, kept].concat().into(),
                None => self.events.push_back(event(kept.to_vec().into())),
            }
        }
        self.count(rest.len());
    }

    fn count(&mut self, bytes: usize) {
        self.dropped = self.dropped.saturating_add(bytes as u64);
    }
}

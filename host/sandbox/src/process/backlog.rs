//! A process's unread output, in bounded memory.

use std::collections::VecDeque;

use crate::{ExitStatus, Output, ProcessEvent, Result};

const MIN_RUNS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Stdout,
    Stderr,
    Dropped,
    Interrupted,
}

/// The bytes share one ring, so that a flood of tiny chunks costs no allocation each.
pub(crate) struct Backlog {
    capacity: usize,
    bytes: VecDeque<u8>,
    /// Where the bytes came from and where there are gaps, in order, each with its length.
    runs: VecDeque<(Source, u64)>,
    /// Whether a reader can be expected to make room.
    pub(crate) attended: bool,
    pub(crate) end: Option<Result<ExitStatus>>,
}

impl Backlog {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            bytes: VecDeque::new(),
            runs: VecDeque::new(),
            attended: capacity > 0,
            end: None,
        }
    }

    pub(crate) fn is_readable(&self) -> bool {
        !self.runs.is_empty() || self.end.is_some()
    }

    /// Whether `push` would take at least one byte.
    pub(crate) fn accepts(&self) -> bool {
        self.room() > 0 || !self.attended
    }

    /// Output that changes its source at every byte must not cost many times the capacity.
    fn room(&self) -> usize {
        let max_runs = MIN_RUNS.max(self.capacity / size_of::<(Source, u64)>());
        if self.runs.len() < max_runs { self.capacity - self.bytes.len() } else { 0 }
    }

    /// Keeps what fits, and returns the rest. With nobody attending, it drops the rest.
    pub(crate) fn push<'a>(&mut self, source: Source, chunk: &'a [u8]) -> &'a [u8] {
        let (kept, rest) = chunk.split_at(chunk.len().min(self.room()));
        self.bytes.extend(kept);
        self.note(source, kept.len() as u64);
        if self.attended {
            return rest;
        }
        self.note(Source::Dropped, rest.len() as u64);
        &[]
    }

    /// Records a run. Gaps with no output between them merge, or they could pile up for ever.
    pub(crate) fn note(&mut self, source: Source, length: u64) {
        let is_gap = |source| matches!(source, Source::Dropped | Source::Interrupted);
        let reach = match self.runs.back() {
            Some(&(last, _)) if is_gap(last) && is_gap(source) => 2,
            _ => 1,
        };
        match self.runs.iter_mut().rev().take(reach).find(|(run, _)| *run == source) {
            Some((_, total)) => *total = total.saturating_add(length),
            None if length > 0 => self.runs.push_back((source, length)),
            None => {}
        }
    }

    /// The next event, if there is one.
    pub(crate) fn pop(&mut self, max_bytes: usize) -> Option<Result<ProcessEvent>> {
        self.attended = self.capacity > 0;
        let Some((source, length)) = self.runs.pop_front() else {
            return self.end.clone().map(|end| end.map(ProcessEvent::Exited));
        };
        let event = match source {
            Source::Stdout => ProcessEvent::Stdout,
            Source::Stderr => ProcessEvent::Stderr,
            Source::Dropped => return Some(Ok(ProcessEvent::Dropped(length))),
            Source::Interrupted => return Some(Ok(ProcessEvent::Interrupted)),
        };
        let taken = length.min(max_bytes as u64);
        if taken < length {
            self.runs.push_front((source, length - taken));
        }
        let mut chunk = Vec::new();
        self.move_bytes(taken, &mut chunk);
        Some(Ok(event(chunk.into())))
    }

    /// Everything unread.
    pub(crate) fn take(&mut self) -> Output {
        let mut output = Output::default();
        while let Some((source, length)) = self.runs.pop_front() {
            match source {
                Source::Stdout => self.move_bytes(length, &mut output.stdout),
                Source::Stderr => self.move_bytes(length, &mut output.stderr),
                Source::Dropped => output.dropped_bytes += length,
                Source::Interrupted => output.interrupted = true,
            }
        }
        self.bytes.shrink_to_fit();
        output
    }

    fn move_bytes(&mut self, length: u64, into: &mut Vec<u8>) {
        let mut wanted = usize::try_from(length).unwrap_or(usize::MAX).min(self.bytes.len());
        let total = wanted;
        into.reserve(total);
        for half in <[&[u8]; 2]>::from(self.bytes.as_slices()) {
            let (part, _) = half.split_at(wanted.min(half.len()));
            into.extend_from_slice(part);
            wanted -= part.len();
        }
        self.bytes.drain(..total);
    }
}

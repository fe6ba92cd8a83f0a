//! Holds the latest rows back, so that each can still be told how it ended.

use std::{collections::VecDeque, io};

use sandplug::recording::ReplayError;

use super::entry::Entry;

const MAX_HELD_BYTES: usize = 16 << 20;

pub(super) enum Fault {
    /// A file that the user named, and what is wrong with it.
    Unusable(String),
    /// Likewise, but only some lines of it were lost.
    Skipped(String),
    Output(io::Error),
}

impl Fault {
    pub(super) fn unreadable(label: &str, error: &io::Error) -> Self {
        Self::Unusable(format!("cannot read {label}: {error}"))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl From<ReplayError> for Fault {
    fn from(error: ReplayError) -> Self {
        Self::Unusable(error.to_string())
    }
}

/// Where finished rows go.
pub(super) trait View {
    fn write(&mut self, entry: &Entry) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}

/// How many rows came before it.
pub(super) type Row = usize;

pub(super) struct Timeline {
    view: Box<dyn View>,
    held: VecDeque<Entry>,
    held_bytes: usize,
    first_held: Row,
}

impl Timeline {
    pub(super) fn new(view: Box<dyn View>) -> Self {
        Self { view, held: VecDeque::new(), held_bytes: 0, first_held: 0 }
    }

    pub(super) fn add(&mut self, entry: Entry) -> Row {
        self.held_bytes += entry.bytes();
        self.held.push_back(entry);
        self.first_held + self.held.len() - 1
    }

    /// Whether it can still be changed.
    pub(super) fn holds(&self, row: Row) -> bool {
        row >= self.first_held
    }

    pub(super) fn is_last(&self, row: Row) -> bool {
        self.holds(row) && row + 1 == self.first_held + self.held.len()
    }

    pub(super) fn edit(&mut self, row: Row, change: impl FnOnce(&mut Entry)) {
        let index = row.checked_sub(self.first_held);
        if let Some(entry) = index.and_then(|index| self.held.get_mut(index)) {
            self.held_bytes -= entry.bytes();
            change(entry);
            self.held_bytes += entry.bytes();
        }
    }

    /// Writes the oldest rows, if there are too many.
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        self.write_down_to(MAX_HELD_BYTES)
    }

    pub(super) fn finish(mut self) -> Result<(), Fault> {
        self.write_down_to(0)?;
        Ok(self.view.finish()?)
    }

    fn write_down_to(&mut self, bytes: usize) -> io::Result<()> {
        while self.held_bytes > bytes
            && let Some(entry) = self.held.pop_front()
        {
            self.held_bytes -= entry.bytes();
            self.first_held += 1;
            self.view.write(&entry)?;
        }
        Ok(())
    }
}

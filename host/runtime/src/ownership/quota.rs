//! Counting live sandboxes and recent creates, for an instance and for its host.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::time::Instant;

use crate::lock;

const WINDOW: Duration = Duration::from_mins(1);

/// A sandbox's place under the caps: from before its create, until this is dropped or runs out.
#[derive(Default)]
pub(crate) struct Seat(Mutex<Option<Instant>>);

impl Seat {
    pub(crate) fn is_taken(&self) -> bool {
        lock(&self.0).is_none_or(|end| Instant::now() < end)
    }

    /// Notes that the sandbox has ended in `left` from now.
    pub(crate) fn set_end(&self, left: Duration) {
        *lock(&self.0) = Instant::now().checked_add(left);
    }

    /// Like `set_end`, but only if that is later than was known.
    pub(crate) fn extend(&self, left: Duration) {
        let mut end = lock(&self.0);
        *end = end.zip(Instant::now().checked_add(left)).map(|(known, new)| known.max(new));
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    seats: Vec<Weak<Seat>>,
    creates: VecDeque<Instant>,
}

/// What the caps apply to.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) live: usize,
    pub(crate) created_this_minute: usize,
}

impl Tally {
    pub(crate) fn usage(&mut self) -> Usage {
        self.seats.retain(|seat| seat.strong_count() > 0);
        while self.creates.pop_front_if(|created| created.elapsed() >= WINDOW).is_some() {}
        let seats = self.seats.iter().filter_map(Weak::upgrade);
        let live = seats.filter(|seat| seat.is_taken()).count();
        Usage { live, created_this_minute: self.creates.len() }
    }

    pub(crate) fn add(&mut self, seats: &[Arc<Seat>]) {
        self.seats.extend(seats.iter().map(Arc::downgrade));
        self.creates.extend(seats.iter().map(|_| Instant::now()));
    }
}

pub(crate) struct HostCaps {
    pub(crate) max_live: u32,
    pub(crate) max_creates_per_minute: u32,
    pub(crate) tally: Tally,
}

impl HostCaps {
    /// Seats for all of `count` sandboxes, or for none. Other tenants' figures stay unsaid.
    pub(crate) fn reserve(&mut self, count: usize) -> Result<Vec<Arc<Seat>>> {
        let Usage { live, created_this_minute } = self.tally.usage();
        let refuse = |code, cause: &str, setting: &str| {
            let message = format!("the host {cause}; try again later, or raise its `{setting}`");
            Err(Failure::new(FailureKind::Limit, code, message))
        };
        if live + count > self.max_live as usize {
            let cause = "has no room for more sandboxes";
            return refuse("limit.host-sandboxes", cause, "max_live_sandboxes");
        }
        if created_this_minute + count > self.max_creates_per_minute as usize {
            let cause = "has created too many sandboxes in the last minute";
            return refuse("limit.host-creates", cause, "max_creates_per_minute");
        }
        let seats: Vec<_> = (0..count).map(|_| Arc::default()).collect();
        self.tally.add(&seats);
        Ok(seats)
    }
}

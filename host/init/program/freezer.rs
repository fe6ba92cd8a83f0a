//! Holds every process still, with signals: the kernel's own freezer needs a cgroup, and so root.
//!
//! A shell that sees its child stop takes the terminal back and leaves the child
//! stopped. So parents are stopped before their children, and continued after them.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use crate::{
    procfs,
    sys::{
        abi::{SIGCONT, SIGSTOP},
        process,
    },
};

/// After this, children are stopped even if their parents have not stopped yet.
const MAX_ORDERED_WAIT: Duration = Duration::from_secs(2);
/// A process that is still in the kernel after this will stop on its way out.
const MAX_WAIT: Duration = Duration::from_secs(3);
/// A process can have left a timer that continues it.
const RECHECK: Duration = Duration::from_secs(5);

pub(crate) struct Freezer {
    started_at: Instant,
    /// How long the earlier freezes lasted.
    lost: Duration,
    freeze: Option<Freeze>,
}

struct Freeze {
    since: Instant,
    checked_at: Instant,
    /// Parents first. What was stopped already is not here, and so stays stopped.
    order: Vec<i32>,
    signalled: BTreeSet<i32>,
}

impl Freezer {
    pub(crate) fn new() -> Self {
        Self { started_at: Instant::now(), lost: Duration::ZERO, freeze: None }
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.freeze.is_some()
    }

    /// A clock that stands still when the processes do.
    pub(crate) fn uptime(&self) -> Duration {
        let now = self.freeze.as_ref().map_or_else(Instant::now, |freeze| freeze.since);
        now.duration_since(self.started_at).saturating_sub(self.lost)
    }

    pub(crate) fn freeze(&mut self) {
        match &mut self.freeze {
            Some(freeze) if freeze.checked_at.elapsed() < RECHECK => {}
            Some(freeze) => {
                freeze.checked_at = Instant::now();
                freeze.stop(procfs::unstopped().map(|(pid, _)| pid));
            }
            None => self.freeze = Some(Freeze::begin()),
        }
    }

    pub(crate) fn thaw(&mut self) {
        let Some(freeze) = self.freeze.take() else { return };
        for &pid in freeze.order.iter().rev() {
            process::kill(pid, SIGCONT);
        }
        self.lost += freeze.since.elapsed();
    }
}

impl Freeze {
    fn begin() -> Self {
        let since = Instant::now();
        let mut freeze =
            Self { since, checked_at: since, order: Vec::new(), signalled: BTreeSet::new() };
        loop {
            let waited = since.elapsed();
            let unstopped: BTreeMap<_, _> = procfs::unstopped().collect();
            let is_next = |parent| waited > MAX_ORDERED_WAIT || !unstopped.contains_key(parent);
            freeze
                .stop(unstopped.iter().filter(|(_, parent)| is_next(parent)).map(|(&pid, _)| pid));
            if unstopped.is_empty() || waited > MAX_WAIT {
                return freeze;
            }
            thread::sleep(Duration::from_micros(200).max(waited / 16));
        }
    }

    fn stop(&mut self, pids: impl Iterator<Item = i32>) {
        for pid in pids {
            process::kill(pid, SIGSTOP);
            if self.signalled.insert(pid) {
                self.order.push(pid);
            }
        }
    }
}

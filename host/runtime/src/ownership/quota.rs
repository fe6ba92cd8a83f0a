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

/// Counts one sandbox against the caps: from before its create, until this is dropped or runs out.
#[derive(Default)]
pub(crate) struct SandboxPermit(Mutex<Option<Instant>>);

impl SandboxPermit {
    pub(crate) fn is_valid(&self) -> bool {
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
pub(crate) struct SandboxCounter {
    permits: Vec<Weak<SandboxPermit>>,
    creates: VecDeque<Instant>,
}

/// What the caps apply to.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) live: usize,
    pub(crate) created_this_minute: usize,
}

impl SandboxCounter {
    pub(crate) fn usage(&mut self) -> Usage {
        self.permits.retain(|permit| permit.strong_count() > 0);
        while self.creates.pop_front_if(|created| created.elapsed() >= WINDOW).is_some() {}
        let permits = self.permits.iter().filter_map(Weak::upgrade);
        let live = permits.filter(|permit| permit.is_valid()).count();
        Usage { live, created_this_minute: self.creates.len() }
    }

    pub(crate) fn add(&mut self, permits: &[Arc<SandboxPermit>]) {
        self.permits.extend(permits.iter().map(Arc::downgrade));
        self.creates.extend(permits.iter().map(|_| Instant::now()));
    }
}

pub(crate) struct HostCaps {
    pub(crate) max_live: u32,
    pub(crate) max_creates_per_minute: u32,
    pub(crate) counter: SandboxCounter,
}

impl HostCaps {
    /// Permits for all of `count` sandboxes, or for none. Other tenants' figures stay unsaid.
    pub(crate) fn reserve(&mut self, count: usize) -> Result<Vec<Arc<SandboxPermit>>> {
        let Usage { live, created_this_minute } = self.counter.usage();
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
        let permits: Vec<_> = (0..count).map(|_| Arc::default()).collect();
        self.counter.add(&permits);
        Ok(permits)
    }
}

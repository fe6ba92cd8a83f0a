//! Where a sandbox is in its life, and what its timers say.
//!
//! It is kept in the sandbox's lock file. While there is an init, only the init
//! changes it, and hosts ask the init. Otherwise hosts take turns to use the file.

use std::time::{Duration, SystemTime};

use super::codec::{Wire, choice, record};

/// One page, which a crash cannot tear and a full disk cannot keep from being rewritten.
#[cfg(unix)]
const FILE_BYTES: usize = 4096;
/// They must fit the file.
const MAX_EVENTS: usize = 256;

choice! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Phase {
        0 => Running,
        1 => Paused,
        2 => Stopped,
        3 => Ended,
    }
}

choice! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Cause {
        0 => Creation,
        1 => Order,
        2 => Timeout,
        3 => Idleness,
        4 => Waking,
        /// The init was found dead.
        5 => Crash,
    }
}

record! {
    #[derive(Clone, Copy)]
    struct Event {
        at_nanos: u64,
        phase: Phase,
        cause: Cause,
    }
}

record! {
    /// What is absent is off or, in a change, stays as it is.
    #[derive(Clone, Copy)]
    struct Timers {
        on_timeout: Option<Phase>,
        retention_millis: Option<u64>,
        /// Zero milliseconds is off.
        idle: Option<(u64, Phase)>,
        wakes: Option<bool>,
    }
}

record! {
    /// Times are milliseconds of the wall clock, which also counts while the machine is off.
    #[derive(Clone)]
    struct Life {
        phase: Phase,
        /// When it last ran. Meaningless while it does.
        ran_until: u64,
        /// Meaningless while it rests.
        timeout_at: u64,
        /// What it was given at its last create or resume, and gets again when it wakes.
        lifetime_millis: u64,
        too_old_at: Option<u64>,
        timers: Timers,
        /// So that no id of a command is used again after a stop.
        last_command: u64,
        events: Vec<Event>,
    }
}

impl Life {
    pub fn enter(&mut self, phase: Phase, cause: Cause) {
        if self.phase == Phase::Running {
            self.ran_until = now();
        }
        self.phase = phase;
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS - 1));
        self.events.push(Event { at_nanos: now_nanos(), phase, cause });
    }

    pub fn run_for(&mut self, lifetime_millis: u64, cause: Cause) {
        self.enter(Phase::Running, cause);
        self.lifetime_millis = lifetime_millis;
        self.timeout_at = now().saturating_add(lifetime_millis);
    }

    pub fn change_timers(&mut self, change: Timers) {
        self.timers = Timers {
            on_timeout: change.on_timeout.or(self.timers.on_timeout),
            retention_millis: change.retention_millis.or(self.timers.retention_millis),
            idle: change.idle.or(self.timers.idle),
            wakes: change.wakes.or(self.timers.wakes),
        };
    }

    pub fn on_timeout(&self) -> Phase {
        self.timers.on_timeout.unwrap_or(Phase::Ended)
    }

    /// When its timers end it, if it stays as it is.
    pub fn ends_at(&self) -> Option<u64> {
        let retention = self.timers.retention_millis.filter(|_| self.phase != Phase::Running);
        let retained_until = retention.map(|millis| self.ran_until.saturating_add(millis));
        // A crash stops it, but does not spare it the timeout that it was running to.
        let has_crashed = matches!(
            self.events.as_slice(),
            [.., Event { phase: Phase::Running, .. }, Event { cause: Cause::Crash, .. }]
        );
        let timeout = (has_crashed && self.on_timeout() == Phase::Ended).then_some(self.timeout_at);
        [retained_until, self.too_old_at, timeout].into_iter().flatten().min()
    }

    #[cfg(unix)]
    pub fn save(&self, file: &impl std::os::unix::fs::FileExt) -> std::io::Result<()> {
        let mut bytes = super::codec::to_stored(self);
        bytes.resize(FILE_BYTES, 0);
        file.write_all_at(&bytes, 0)
    }
}

pub fn now() -> u64 {
    millis(since_epoch())
}

pub fn now_nanos() -> u64 {
    since_epoch().as_nanos().try_into().unwrap_or(u64::MAX)
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

//! Between a sandbox's [`Life`] and the types that a provider takes and gives.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::{
    Expiry, Failure, FailureKind, LogEntry, Result, SandboxInfo, SandboxState, Timers,
};

use crate::life::{self, Cause, Event, Life, Phase, millis, now};

/// The life of a sandbox that is about to be created.
pub fn new_life(lifetime: Duration, timers: &Timers, max_age: Option<Duration>) -> Life {
    let mut life = Life {
        phase: Phase::Stopped,
        ran_until: 0,
        timeout_at: 0,
        lifetime_millis: 0,
        too_old_at: max_age.map(|age| now().saturating_add(millis(age))),
        timers: to_wire(timers),
        last_command: 0,
        events: Vec::new(),
    };
    life.run_for(millis(lifetime), Cause::Creation);
    life
}

/// Whether one of its timers pauses or stops it.
pub fn may_rest(life: &Life) -> bool {
    let on_idle = life.timers.idle.map(|(_, phase)| phase);
    [life.timers.on_timeout, on_idle].into_iter().flatten().any(|phase| phase != Phase::Ended)
}

pub fn lifetime_millis(lifetime: Duration) -> Result<u64> {
    if lifetime.is_zero() {
        return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
    }
    Ok(millis(lifetime))
}

pub fn to_wire(timers: &Timers) -> life::Timers {
    let phase = |expiry| match expiry {
        Expiry::Destroy => Phase::Ended,
        Expiry::Pause => Phase::Paused,
        Expiry::Stop => Phase::Stopped,
    };
    // Rounded up, since no milliseconds would turn the timer off.
    let idle = |time: Duration| millis(time).max((!time.is_zero()).into());
    life::Timers {
        on_timeout: timers.on_timeout.map(phase),
        retention_millis: timers.retention.map(millis),
        idle: timers.idle.map(|(time, expiry)| (idle(time), phase(expiry))),
        wakes: timers.wake_on_request,
    }
}

/// Without its labels and its size.
pub fn info(id: &str, template: &str, created_at_millis: u64, life: &Life) -> SandboxInfo {
    // Far enough to mean never, and still a time that every system can hold.
    let time = |millis: u64| SystemTime::UNIX_EPOCH + Duration::from_millis(millis.min(1 << 48));
    let timeout = (life.phase == Phase::Running).then_some(life.timeout_at);
    let created_at = time(created_at_millis);
    let mut info = SandboxInfo::new(id, template, created_at, created_at);
    info.state = match life.phase {
        Phase::Running => SandboxState::Running,
        Phase::Paused => SandboxState::Paused,
        Phase::Stopped | Phase::Ended => SandboxState::Stopped,
    };
    info.expires_at = timeout.into_iter().chain(life.ends_at()).min().map(time);
    info
}

/// Why a stop is refused.
pub fn is_paused(id: &str) -> Failure {
    let message =
        format!("sandbox {id} is paused; resume it first, since a stop would discard its memory");
    Failure::new(FailureKind::Conflict, "sandbox.paused", message)
}

pub fn log_entries(life: &Life, since: SystemTime, limit: u32) -> Vec<LogEntry> {
    let entries = life.events.iter().copied().map(entry);
    entries.filter(|entry| entry.written_at >= since).take(limit as usize).collect()
}

fn entry(event: Event) -> LogEntry {
    let what = match event.phase {
        Phase::Running if event.cause == Cause::Creation => "created",
        Phase::Running => "resumed",
        Phase::Paused => "paused",
        Phase::Stopped => "stopped",
        Phase::Ended => "ended",
    };
    let (level, why) = match event.cause {
        Cause::Creation | Cause::Order => ("info", ""),
        Cause::Timeout => ("info", " at its timeout"),
        Cause::Idleness => ("info", " because it was idle"),
        Cause::Waking => ("info", " by a request that reached it"),
        Cause::Crash => ("warn", " because its init died, as in a restart of the machine"),
    };
    let written_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(event.at_nanos);
    LogEntry::new(written_at, level, format!("{what}{why}"))
}

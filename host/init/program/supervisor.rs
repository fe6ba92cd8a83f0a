//! Takes the sandbox through its life: on the host's orders, and by its timers.

use std::{fs::File, io, time::Duration};

use crate::{
    freezer::Freezer,
    life::{Cause, Life, Phase, Timers, now},
    peer::Peer,
    protocol::Reply,
    readiness::Readiness,
    sys::abi::POLLIN,
};

pub(crate) struct Supervisor {
    life: Life,
    /// A container has no file that its commands could not change.
    file: Option<File>,
    used_at: u64,
    pub(crate) freezer: Freezer,
    /// Hosts that are using the files.
    leases: Vec<Peer>,
    /// Hosts that are copying the files. Should one die, its connection ends and so does its hold.
    holds: Vec<Peer>,
}

impl Supervisor {
    pub(crate) fn new(life: Life, file: Option<File>) -> io::Result<Self> {
        file.iter().try_for_each(|file| life.save(file))?;
        let (leases, holds) = (Vec::new(), Vec::new());
        Ok(Self { life, file, used_at: now(), freezer: Freezer::new(), leases, holds })
    }

    pub(crate) fn life(&self) -> &Life {
        &self.life
    }

    /// Whether the init should exit.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.life.phase, Phase::Stopped | Phase::Ended)
    }

    pub(crate) fn is_held(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Counts a use of the sandbox. `false` if it rests and does not wake.
    pub(crate) fn admit_use(&mut self) -> bool {
        if self.life.timers.wakes == Some(true) {
            self.resume(self.life.lifetime_millis, Cause::Waking);
        }
        self.used_at = now();
        self.life.phase == Phase::Running
    }

    pub(crate) fn next_command(&mut self) -> u64 {
        self.change(|life| life.last_command += 1);
        self.life.last_command
    }

    pub(crate) fn lease(&mut self, peer: Peer) {
        self.leases.push(peer);
    }

    pub(crate) fn hold(&mut self, mut peer: Peer) {
        self.freezer.freeze();
        peer.send(&Reply::Done);
        self.holds.push(peer);
    }

    pub(crate) fn set_timeout(&mut self, at_millis: u64) -> Reply {
        if self.life.phase != Phase::Running {
            return Reply::NotRunning;
        }
        self.change(|life| life.timeout_at = at_millis);
        Reply::Done
    }

    pub(crate) fn set_timers(&mut self, timers: Timers) {
        if timers.idle.is_some() {
            self.used_at = now();
        }
        self.change(|life| life.change_timers(timers));
    }

    /// Pauses, stops or ends a sandbox that runs.
    pub(crate) fn rest(&mut self, phase: Phase, cause: Cause) {
        if self.life.phase == Phase::Running {
            self.change(|life| life.enter(phase, cause));
            self.leases.drain(..).for_each(|mut lease| lease.send(&Reply::NotRunning));
            self.follow_phase();
        }
    }

    pub(crate) fn resume(&mut self, lifetime_millis: u64, cause: Cause) {
        if self.life.phase == Phase::Paused {
            self.change(|life| life.run_for(lifetime_millis, cause));
            self.used_at = now();
            self.follow_phase();
        }
    }

    /// Adds its connections to `readiness`, and returns how long it can wait for them.
    pub(crate) fn register(&self, readiness: &mut Readiness) -> Duration {
        readiness.want(self.leases.iter().chain(&self.holds), POLLIN);
        let times = self.rests().map(|(at, ..)| at).chain(self.life.ends_at());
        times.min().map_or(Duration::MAX, |at| Duration::from_millis(at.saturating_sub(now())))
    }

    /// `attended` says that a host is waiting on a command. `true` if a timer put it to rest.
    pub(crate) fn advance(&mut self, readiness: &Readiness, attended: bool) -> bool {
        let now = now();
        if attended || self.is_held() || !self.leases.is_empty() {
            self.used_at = now;
        }
        for peers in [&mut self.leases, &mut self.holds] {
            peers.retain(|peer| !(readiness.has(peer) && peer.has_left()));
        }
        if self.life.ends_at().is_some_and(|at| at <= now) {
            self.change(|life| life.enter(Phase::Ended, Cause::Timeout));
        }
        let due = self.rests().filter(|&(at, ..)| at <= now).min_by_key(|&(at, ..)| at);
        if let Some((_, phase, cause)) = due {
            self.rest(phase, cause);
        }
        self.follow_phase();
        due.is_some()
    }

    /// When each timer would put it to rest, and how.
    fn rests(&self) -> impl Iterator<Item = (u64, Phase, Cause)> {
        let timeout = (self.life.timeout_at, self.life.on_timeout(), Cause::Timeout);
        let idle = self.life.timers.idle.filter(|&(millis, _)| millis > 0);
        let idle = idle.map(|(time, to)| (self.used_at.saturating_add(time), to, Cause::Idleness));
        idle.into_iter().chain([timeout]).filter(|_| self.life.phase == Phase::Running)
    }

    fn follow_phase(&mut self) {
        match self.life.phase {
            Phase::Running if !self.is_held() => self.freezer.thaw(),
            Phase::Running | Phase::Paused => self.freezer.freeze(),
            Phase::Stopped | Phase::Ended => {}
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Life)) {
        change(&mut self.life);
        // Timers must work on a failing disk too. The next change tries again.
        let _ = self.file.iter().try_for_each(|file| self.life.save(file));
    }
}

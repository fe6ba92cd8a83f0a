//! Keeps a sandbox within its memory and its disk, by stopping the command that passes either.

mod disk;
mod memory;

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    time::{Duration, Instant},
};

pub(crate) use self::memory::Cgroup;
use self::{disk::DiskCap, memory::MemoryCap};
use crate::{
    procfs,
    protocol::{Caps, Reply},
    sys::privileges,
    tree::CommandMark,
};

const MIB: u64 = 1 << 20;

/// A command that must stop.
pub(crate) struct Breach {
    pub(crate) command: u64,
    /// Completes "the sandbox".
    pub(crate) cause: String,
}

pub(crate) struct CapWatcher {
    memory: Option<MemoryCap>,
    disk: DiskCap,
    /// None while the sandbox has no process.
    due: Option<Instant>,
}

impl CapWatcher {
    /// `folders` hold what the sandbox has written, and `volumes` its volumes.
    pub(crate) fn new(
        caps: &Caps,
        cgroup: Option<Cgroup>,
        folders: Vec<File>,
        volumes: Vec<File>,
    ) -> Self {
        let memory = caps.memory_bytes.map(|most| MemoryCap::new(most, cgroup));
        Self { memory, disk: DiskCap::new(caps.disk_bytes, folders, volumes), due: None }
    }

    /// How long until [`check`](Self::check) has something to do.
    pub(crate) fn time_left(&self) -> Duration {
        self.due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn before_command(&mut self) {
        if self.due.is_none() {
            self.disk.begin();
        } else if self.disk.is_full() {
            self.disk.refresh();
        }
        let next = Instant::now() + self.pause();
        self.due = Some(self.due.map_or(next, |due| due.min(next)));
    }

    /// Called in a command's process, before it leaves the init's user namespace.
    pub(crate) fn confine_self(&mut self) -> io::Result<()> {
        self.memory.iter().try_for_each(MemoryCap::confine_self)?;
        self.disk.confine_self()
    }

    /// `jobs` are the commands that have not been reported as ended, oldest first.
    pub(crate) fn check(&mut self, jobs: &[u64], has_exit: bool) -> Vec<Breach> {
        let is_due = self.time_left().is_zero();
        if !is_due && !has_exit {
            return Vec::new();
        }
        if has_exit {
            self.disk.note_exit();
        }
        let mut breaches = self.disk.check(jobs, is_due);
        breaches.extend(self.memory.as_mut().and_then(|memory| memory.check(jobs, is_due)));
        if is_due {
            let is_busy = procfs::pids_of_commands().next().is_some();
            self.due = is_busy.then(|| Instant::now() + self.pause());
        }
        breaches
    }

    /// Why a command that has just failed could not write, if that was so.
    pub(crate) fn why_full(&self) -> Option<String> {
        self.disk.is_full().then(|| self.disk.cause())
    }

    /// Why the host may not write this much in the sandbox, if it may not.
    pub(crate) fn refuses(&mut self, bytes: u64) -> Option<Reply> {
        self.disk.refuses(bytes)
    }

    fn pause(&self) -> Duration {
        self.disk.pause().min(if self.memory.is_some() { memory::PAUSE } else { Duration::MAX })
    }
}

/// Adds up a measure of the processes of each command.
fn by_command(measure: impl Fn(i32) -> u64) -> BTreeMap<u64, u64> {
    let mut sums = BTreeMap::new();
    // Some files of another user's processes are for that user alone.
    let _ = privileges::with_search(|| {
        for (command, pid) in procfs::pids().filter_map(|pid| Some((CommandMark::id_on(pid)?, pid)))
        {
            let sum: &mut u64 = sums.entry(command).or_default();
            *sum = sum.saturating_add(measure(pid));
        }
        Ok(())
    });
    sums
}

/// How far each command's figure in `now` lies above that in `before`, where it does.
fn excess(now: &BTreeMap<u64, u64>, before: &BTreeMap<u64, u64>) -> BTreeMap<u64, u64> {
    let above =
        |(&id, &size): (&u64, &u64)| (id, size.saturating_sub(*before.get(&id).unwrap_or(&0)));
    now.iter().map(above).filter(|&(_, size)| size > 0).collect()
}

fn largest(sizes: &BTreeMap<u64, u64>) -> Option<(u64, u64)> {
    sizes.iter().map(|(&id, &size)| (id, size)).max_by_key(|&(_, size)| size)
}

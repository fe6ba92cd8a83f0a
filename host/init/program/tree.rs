//! Finds everything that a command started.
//!
//! Groups, sessions and parents can all be left behind, and cgroups need root.
//! So each command gets its own value of a resource limit that Linux ignores.
//! Every descendant inherits it, and the seccomp filter keeps it from changing.
//! A container has no such filter, so there any kill takes the processes with unknown values too.

use std::{collections::BTreeSet, io};

use crate::{
    procfs,
    protocol::MARK_LIMIT,
    sys::{
        abi::{RLIMIT_RSS, SIGKILL},
        privileges::is_container,
        process,
    },
};

/// What the processes of one command carry.
#[derive(Clone, Copy)]
pub(crate) struct CommandMark(u64);

impl CommandMark {
    /// Counts down from the init's own limit, since a limit can only be lowered.
    pub(crate) fn of(id: u64) -> io::Result<Self> {
        highest()?.checked_sub(id).map(Self).ok_or_else(|| io::ErrorKind::InvalidInput.into())
    }

    /// The id of the command that a process belongs to.
    pub(crate) fn id_on(pid: i32) -> Option<u64> {
        let value = limit_on(pid)?;
        highest().ok()?.checked_sub(value).filter(|&id| id > 0)
    }

    pub(crate) fn put_on_self(self) -> io::Result<()> {
        process::set_limit(resource(), self.0)
    }

    /// Signals each process once. `leader` is named because it may be too young to be marked.
    pub(crate) fn signal(self, leader: Option<i32>, signal: i32, last_id: u64) {
        let lowest_known = Self::of(last_id).map_or(0, |mark| mark.0);
        let is_meant = |value| value == self.0 || (signal == SIGKILL && value < lowest_known);
        let marked_pids = || procfs::pids().filter(|&pid| limit_on(pid).is_some_and(is_meant));
        let mut signalled = BTreeSet::new();
        let mut found: Vec<i32> = leader.into_iter().chain(marked_pids()).collect();
        loop {
            found.retain(|&pid| signalled.insert(pid));
            for &pid in &found {
                process::kill(pid, signal);
            }
            // A killed process forks no more, so this catches up with those that did.
            if found.is_empty() || signal != SIGKILL {
                return;
            }
            found = marked_pids().collect();
        }
    }
}

/// The init of a container may not ask for another user's limits, but `stat` shows one to anybody.
fn resource() -> u32 {
    if is_container() { RLIMIT_RSS } else { MARK_LIMIT }
}

fn limit_on(pid: i32) -> Option<u64> {
    if is_container() { procfs::rss_limit(pid) } else { process::hard_limit(pid, MARK_LIMIT).ok() }
}

fn highest() -> io::Result<u64> {
    Ok(process::hard_limit(process::SELF, resource())?.min(i64::MAX.unsigned_abs()))
}

//! The cap on memory: the kernel's, through a cgroup, or else by watching.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
    time::Duration,
};

use super::{Breach, MIB, by_command, excess, largest};
use crate::{
    procfs::{self, Held},
    sys::files,
};

pub(super) const PAUSE: Duration = Duration::from_millis(25);

/// A cgroup that the host has made and given the limit. The init stays out, and so survives.
pub(crate) struct Cgroup {
    /// None for that of a container, which holds the init too.
    members: Option<File>,
    events: File,
}

impl Cgroup {
    pub(crate) fn open(path: &[u8]) -> io::Result<Self> {
        let path = Path::new(OsStr::from_bytes(path));
        // In version 1, moving one thread spares the wait for a lock on every process.
        let [members, events] = if path.join("tasks").exists() {
            ["tasks", "memory.oom_control"]
        } else {
            ["cgroup.procs", "memory.events"]
        };
        let members = File::options().write(true).open(path.join(members))?;
        Ok(Self { members: Some(members), events: File::open(path.join(events))? })
    }

    pub(crate) fn of_container() -> Option<Self> {
        let paths = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
        let events = paths.iter().find_map(|path| File::open(path).ok())?;
        Some(Self { members: None, events })
    }

    fn kills(&self) -> u64 {
        let mut text = [0; 512];
        let length = self.events.read_at(&mut text, 0).unwrap_or(0);
        procfs::field(&String::from_utf8_lossy(text.get(..length).unwrap_or_default()), "oom_kill ")
    }
}

pub(super) struct MemoryCap {
    most: u64,
    cgroup: Option<Cgroup>,
    kills: u64,
    /// What each command held at the last look.
    sizes: BTreeMap<u64, u64>,
}

impl MemoryCap {
    pub(super) fn new(most: u64, cgroup: Option<Cgroup>) -> Self {
        let kills = cgroup.as_ref().map_or(0, Cgroup::kills);
        Self { most, cgroup, kills, sizes: BTreeMap::new() }
    }

    pub(super) fn confine_self(&self) -> io::Result<()> {
        self.cgroup.iter().flat_map(|it| &it.members).try_for_each(|mut file| file.write_all(b"0"))
    }

    pub(super) fn check(&mut self, jobs: &[u64], is_due: bool) -> Option<Breach> {
        let command = match self.cgroup.as_ref().map(Cgroup::kills) {
            Some(kills) if kills > self.kills => {
                self.kills = kills;
                self.victim(jobs)
            }
            Some(_) if is_due => {
                self.sizes = sizes();
                None
            }
            None if is_due => self.largest_if_over(),
            _ => None,
        }?;
        let cause = format!(
            "has reached its memory cap of {} MiB (`sandboxes.max-memory`)",
            self.most / MIB
        );
        Some(Breach { command, cause })
    }

    /// The command of which the kernel has killed a process. It doesn't say which.
    ///
    /// That is the one that has shrunk most, or else one too new to have been seen, or else
    /// the largest.
    fn victim(&mut self, jobs: &[u64]) -> Option<u64> {
        let before = std::mem::replace(&mut self.sizes, sizes());
        let shrunk =
            largest(&excess(&before, &self.sizes)).filter(|&(_, size)| size > self.most / 16);
        let unseen = jobs.last().copied().filter(|id| !before.contains_key(id));
        shrunk.map(|(id, _)| id).or(unseen).or(largest(&before).map(|(id, _)| id))
    }

    fn largest_if_over(&self) -> Option<u64> {
        let mut files = procfs::unlinked_files();
        files.retain(|file| !file.is_on_disk);
        let in_files =
            |pid| files.iter().filter(|it| it.pid == pid).map(|it| it.bytes).sum::<u64>();
        let stored = shared_bytes() + files.iter().map(|file| file.bytes).sum::<u64>();
        let over = |measure: fn(i32) -> Held| {
            let all_mapped = Cell::new(0);
            let all_own = Cell::new(0);
            let sizes = by_command(|pid| {
                let Held { own, mapped } = measure(pid);
                all_own.update(|sum| sum + own);
                all_mapped.update(|sum| sum + mapped);
                own + mapped.max(in_files(pid))
            });
            // Shared memory is often both mapped and stored.
            (all_own.get() + all_mapped.get().max(stored) > self.most).then_some(sizes)
        };
        // The quick measure counts twice what forked processes share.
        let sizes = over(procfs::held).and_then(|_| over(procfs::held_in_proportion))?;
        largest(&sizes).map(|(id, _)| id)
    }
}

fn sizes() -> BTreeMap<u64, u64> {
    by_command(|pid| {
        let Held { own, mapped } = procfs::held(pid);
        own + mapped
    })
}

/// What lies in `/dev/shm` and in System V segments, which belong to no process.
fn shared_bytes() -> u64 {
    let space = files::open_folder("/dev/shm").and_then(|folder| files::space(&folder));
    space.map_or(0, |space| space.total.saturating_sub(space.free)) + procfs::segment_bytes()
}

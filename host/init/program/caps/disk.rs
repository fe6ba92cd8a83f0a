//! The cap on disk, and the end of the disk that no sandbox may fill.
//!
//! An ordinary user has no quotas, so this watches. Measuring a tree is slow, and is done only when
//! the disk has lost enough room for a limit to have been passed, and otherwise now and then.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io, mem,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    time::{Duration, Instant},
};

use super::{Breach, MIB, by_command, excess, largest};
use crate::{
    life::now,
    procfs,
    protocol::{MAX_DEPTH, Reply},
    sys::{abi::RLIMIT_FSIZE, files, privileges, process},
};

/// What a sandbox that is full may still put in a file, so that it can tidy up.
const SMALL_FILE: u64 = 64 << 10;
/// What any sandbox may add in the end of the disk, so that another tenant can still start.
const SLACK: u64 = 4 * MIB;
/// Faster than most disks take writes. It says how soon a limit could be reached.
const BYTES_PER_MILLI: u64 = 4 * MIB;
/// A tree with this many entries takes about a millisecond to measure.
const FEW_ENTRIES: u64 = 500;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct DiskCap {
    most: Option<u64>,
    folders: Vec<File>,
    volumes: Vec<File>,
    /// How much of the disk is free, and how much must stay so.
    free: u64,
    reserve: u64,
    /// When the disk was last looked at, in seconds of the wall clock.
    looked_at: i64,
    used: Usage,
    /// What it held when it last had room, or when a command was last stopped.
    tolerated: Usage,
    /// Until then, more growth may be the last writes of a command that has been stopped.
    settled_at: Instant,
    /// The room that the disk has lost since the last measure.
    unmeasured: u64,
    /// When to measure, however little that is.
    measure_at: Instant,
    /// How long the last measure took.
    cost: Duration,
    /// While the reserve is being used: what this sandbox held before, with its volumes.
    held_before: Option<u64>,
    /// What each command had written by then.
    written: BTreeMap<u64, u64>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    own: u64,
    with_volumes: u64,
    /// In the files that have changed since the last look.
    recent: u64,
    entries: u64,
}

impl DiskCap {
    pub(super) fn new(most: Option<u64>, folders: Vec<File>, volumes: Vec<File>) -> Self {
        Self {
            most,
            folders,
            volumes,
            free: 0,
            reserve: 0,
            looked_at: i64::MAX,
            used: Usage::default(),
            tolerated: Usage::default(),
            settled_at: Instant::now(),
            unmeasured: 0,
            measure_at: Instant::now(),
            cost: Duration::ZERO,
            held_before: None,
            written: BTreeMap::new(),
        }
    }

    /// What it holds before a command is not that command's doing.
    pub(super) fn begin(&mut self) {
        self.refresh();
        self.tolerated = self.used;
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_over_cap() || self.held_before.is_some_and(|it| self.used.with_volumes > it + SLACK)
    }

    fn is_over_cap(&self) -> bool {
        self.most.is_some_and(|most| self.used.own > most)
    }

    pub(super) fn cause(&self) -> String {
        self.most.filter(|_| self.is_over_cap()).map_or_else(|| self.reserve_cause(), cap_cause)
    }

    fn reserve_cause(&self) -> String {
        let reserve = self.reserve.div_ceil(MIB);
        format!("has reached the last {reserve} MiB of the host's disk; remove some files")
    }

    pub(super) fn pause(&self) -> Duration {
        let to_cap = self.most.map(|most| most.saturating_sub(self.used.own + self.unmeasured));
        let room = self.free.saturating_sub(self.reserve).min(to_cap.unwrap_or(u64::MAX));
        let pause = Duration::from_millis(room / BYTES_PER_MILLI).max(SHORTEST_PAUSE);
        // Near a limit, a large tree must not keep the init measuring all the time.
        pause.max(self.cost * 2).min(LONGEST_PAUSE)
    }

    pub(super) fn confine_self(&mut self) -> io::Result<()> {
        // They lie outside the sandbox's root, and a program's path could lead through them.
        self.folders.clear();
        self.volumes.clear();
        if self.is_full() {
            let given = process::hard_limit(process::SELF, RLIMIT_FSIZE)?;
            process::set_limit(RLIMIT_FSIZE, SMALL_FILE.min(given))?;
        }
        Ok(())
    }

    pub(super) fn refuses(&mut self, bytes: u64) -> Option<Reply> {
        self.refresh();
        if let Some(most) = self.most {
            let is_over = |it: &Self| (it.used.own + it.unmeasured).saturating_add(bytes) > most;
            if is_over(self) {
                self.measure();
            }
            if is_over(self) {
                return Some(Reply::NoRoom { cause: cap_cause(most), is_cap: true });
            }
        }
        let takes_reserve = bytes > SMALL_FILE && self.free < self.reserve;
        (takes_reserve || self.is_full())
            .then(|| Reply::NoRoom { cause: self.reserve_cause(), is_cap: false })
    }

    /// Room that other programs free hides what a command takes, so a small tree is always measured.
    pub(super) fn note_exit(&mut self) {
        if self.used.entries < FEW_ENTRIES {
            self.measure_at = Instant::now();
        }
    }

    /// The commands that have made a full sandbox fuller.
    pub(super) fn check(&mut self, jobs: &[u64], is_due: bool) -> Vec<Breach> {
        self.refresh();
        // With a cap, growth and writes are counted from the same measure. With none, there may be none.
        let is_new_start = self.most.map_or(is_due, |_| self.used.own != self.tolerated.own);
        if !self.is_full() || self.used.with_volumes < self.tolerated.with_volumes {
            (self.tolerated, self.settled_at) = (self.used, Instant::now());
        }
        if self.used.with_volumes <= self.tolerated.with_volumes + SMALL_FILE {
            if is_new_start && !self.is_full() {
                self.written = by_command(procfs::written_bytes);
            }
            return Vec::new();
        }
        let growth = self.used.own.saturating_sub(mem::replace(&mut self.tolerated, self.used).own);
        let earlier = mem::replace(&mut self.written, by_command(procfs::written_bytes));
        let mut writers = excess(&self.written, &earlier);
        let most_written = largest(&writers).map_or(0, |(_, size)| size);
        let to_explain = most_written.max(self.most.map_or(0, |_| growth));
        writers.retain(|_, size| *size >= to_explain / 16);
        // A command that has ended, or has only reserved room, shows no writes.
        let newest = jobs.last().max(self.written.keys().next_back());
        let is_unexplained = writers.is_empty() && growth > 0 && Instant::now() >= self.settled_at;
        let commands = writers.keys().chain(newest.filter(|_| is_unexplained));
        self.settled_at = Instant::now() + LONGEST_PAUSE;
        commands.map(|&command| Breach { command, cause: self.cause() }).collect()
    }

    /// Looks at the disk, and measures the sandbox if there is cause.
    pub(super) fn refresh(&mut self) {
        let Some(Ok(space)) = self.folders.first().map(files::space) else { return };
        let has_changed = space.free != self.free;
        self.unmeasured += self.free.saturating_sub(space.free);
        (self.free, self.reserve) = (space.free, space.reserve());
        let is_low = self.free < self.reserve;
        let may_be_over = self.most.is_some_and(|most| self.used.own + self.unmeasured > most);
        let is_routine = self.most.is_some() && Instant::now() >= self.measure_at;
        if is_routine || (has_changed && (is_low || may_be_over)) {
            self.measure();
        }
        let before_this = self.used.with_volumes.saturating_sub(self.used.recent);
        let lowest = |earlier: u64| earlier.min(self.used.with_volumes);
        self.held_before = is_low.then(|| self.held_before.map_or(before_this, lowest));
        self.looked_at = (now() / 1000).cast_signed();
    }

    fn measure(&mut self) {
        let (started, mut usage) = (Instant::now(), Usage::default());
        usage.with_volumes =
            procfs::unlinked_files().iter().filter(|it| it.is_on_disk).map(|it| it.bytes).sum();
        let _ = privileges::with_search(|| {
            self.folders.iter().for_each(|folder| add_tree(folder, self.looked_at, 0, &mut usage));
            usage.own = usage.with_volumes;
            self.volumes.iter().for_each(|folder| add_tree(folder, self.looked_at, 0, &mut usage));
            Ok(())
        });
        (self.used, self.unmeasured, self.cost) = (usage, 0, started.elapsed());
        self.measure_at = started + (self.cost * 50).max(Duration::from_secs(2));
    }
}

fn cap_cause(most: u64) -> String {
    format!(
        "has reached its disk cap of {} MiB (`sandboxes.max-disk`); remove some files",
        most / MIB
    )
}

/// Follows no link. What vanishes meanwhile is left out.
fn add_tree(folder: &File, since: i64, depth: usize, usage: &mut Usage) {
    let entries = fs::read_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    for entry in entries.into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        let bytes = found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) };
        usage.entries += 1;
        usage.with_volumes += bytes;
        usage.recent += if found.ctime() >= since { bytes } else { 0 };
        if found.is_dir() && depth == MAX_DEPTH {
            // What can't be measured must not be a place to hide things.
            usage.with_volumes += 1 << 40;
        } else if found.is_dir()
            && let Ok(inner) = files::open_entry(folder, &entry.file_name())
        {
            add_tree(&inner, since, depth + 1, usage);
        }
    }
}

//! What `/proc` says about the sandbox's processes.

use std::{fs, path::Path};

use crate::{protocol::Reply, sys::abi::getpagesize};

/// The fields of a `stat` file from the state on. Those before it can hold anything.
struct Stat(Vec<String>);

impl Stat {
    const PARENT: usize = 1;
    const OWN_AND_CHILDRENS_TICKS: [usize; 4] = [11, 12, 13, 14];
    const RESIDENT_PAGES: usize = 21;

    fn read(folder: impl AsRef<Path>) -> Option<Self> {
        let line = fs::read(folder.as_ref().join("stat")).ok()?;
        let fields = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        Some(Self(fields.split_whitespace().map(String::from).collect()))
    }

    fn number(&self, field: usize) -> u64 {
        self.0.get(field).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    fn is_stopped(&self) -> bool {
        self.0.first().is_some_and(|state| matches!(state.as_str(), "T" | "t" | "Z" | "X"))
    }
}

pub(crate) fn pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Each command's processes that have a thread that is not stopped, with their parents.
pub(crate) fn unstopped() -> impl Iterator<Item = (i32, i32)> {
    pids().filter(|&pid| pid != 1).filter_map(|pid| {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
        let thread =
            threads.filter_map(|t| Stat::read(t.path())).find(|stat| !stat.is_stopped())?;
        Some((pid, thread.number(Stat::PARENT).try_into().ok()?))
    })
}

/// A process that ends leaves its ticks to its parent, and in the end to the init.
pub(crate) fn measure() -> Reply {
    let (mut cpu_ticks, mut pages) = (0, 0);
    for stat in pids().filter_map(|pid| Stat::read(format!("/proc/{pid}"))) {
        cpu_ticks += Stat::OWN_AND_CHILDRENS_TICKS.iter().map(|&at| stat.number(at)).sum::<u64>();
        pages += stat.number(Stat::RESIDENT_PAGES);
    }
    Reply::Measured { cpu_ticks, memory_bytes: pages * u64::from(getpagesize()) }
}

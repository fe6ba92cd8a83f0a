//! What `/proc` says about the sandbox's processes.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    protocol::Reply,
    sys::{abi::getpagesize, privileges},
};

/// The fields of a `stat` file from the state on. Those before it can hold anything.
struct Stat(Vec<String>);

impl Stat {
    const PARENT: usize = 1;
    const OWN_AND_CHILDRENS_TICKS: [usize; 4] = [11, 12, 13, 14];
    const RESIDENT_PAGES: usize = 21;
    const RSS_LIMIT: usize = 22;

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

/// Without the init and the relays, whose parents are outside the sandbox.
pub(crate) fn pids_of_commands() -> impl Iterator<Item = i32> {
    pids().filter(|&pid| {
        pid != 1
            && Stat::read(format!("/proc/{pid}")).is_some_and(|it| it.number(Stat::PARENT) != 0)
    })
}

/// Each command's processes that have a thread that is not stopped, with their parents.
pub(crate) fn unstopped() -> impl Iterator<Item = (i32, i32)> {
    pids_of_commands().filter_map(|pid| {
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

/// The number after `name`, at the start of a line. Zero if there is none.
pub(crate) fn field(text: &str, name: &str) -> u64 {
    let rest = text.lines().find_map(|line| line.strip_prefix(name));
    rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

fn read(pid: i32, file: &str) -> Option<String> {
    fs::read(format!("/proc/{pid}/{file}")).ok().map(|it| String::from_utf8_lossy(&it).into())
}

pub(crate) fn rss_limit(pid: i32) -> Option<u64> {
    Stat::read(format!("/proc/{pid}")).map(|stat| stat.number(Stat::RSS_LIMIT))
}

/// The bytes of a process's memory that no disk backs.
pub(crate) struct Held {
    /// Swapped or not.
    pub(crate) own: u64,
    /// The shared memory that it has mapped.
    pub(crate) mapped: u64,
}

pub(crate) fn held(pid: i32) -> Held {
    Held::read(&read(pid, "status").unwrap_or_default(), ["RssAnon:", "VmSwap:", "RssShmem:"])
}

/// With each page divided among those that share it. It is slow, and can be refused.
pub(crate) fn held_in_proportion(pid: i32) -> Held {
    let Some(sums) = read(pid, "smaps_rollup") else { return held(pid) };
    Held::read(&sums, ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"])
}

impl Held {
    fn read(text: &str, names: [&str; 3]) -> Self {
        let [resident, swapped, mapped] = names.map(|name| field(text, name) << 10);
        Self { own: resident + swapped, mapped }
    }
}

/// To disks, by the process and by the children that it has waited for.
pub(crate) fn written_bytes(pid: i32) -> u64 {
    field(&read(pid, "io").unwrap_or_default(), "write_bytes:")
}

/// A file that has no name any more, and that a process holds open.
pub(crate) struct Unlinked {
    pub(crate) pid: i32,
    pub(crate) bytes: u64,
    /// If not, it is from `memfd_create`.
    pub(crate) is_on_disk: bool,
}

/// Each once, however many processes have it.
pub(crate) fn unlinked_files() -> Vec<Unlinked> {
    let (mut seen, disk) = (BTreeSet::new(), fs::metadata("/").map(|root| root.dev()).ok());
    let describe = |(pid, link): (i32, PathBuf)| {
        let file = fs::metadata(&link).ok().filter(|it| it.is_file() && it.nlink() == 0)?;
        let is_on_disk = Some(file.dev()) == disk;
        let counts = is_on_disk || fs::read_link(link).ok()?.to_str()?.starts_with("/memfd:");
        let found = Unlinked { pid, bytes: file.blocks() * 512, is_on_disk };
        (counts && seen.insert((file.dev(), file.ino()))).then_some(found)
    };
    let links = pids().filter(|&pid| pid != 1).flat_map(|pid| {
        let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.map(move |entry| (pid, entry.path()))
    });
    privileges::with_search(|| Ok(links.filter_map(describe).collect())).unwrap_or_default()
}

/// What the System V segments hold that no process has attached.
pub(crate) fn segment_bytes() -> u64 {
    const ATTACHED: usize = 6;
    const RESIDENT: usize = 14;
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let loose = rows.filter(|row| row.get(ATTACHED) == Some(&"0"));
    loose.filter_map(|row| row.get(RESIDENT)?.parse::<u64>().ok()).sum()
}

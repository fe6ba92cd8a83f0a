//! Counting where a sandbox has tried to connect, until a host takes the counts.
//!
//! The carrier counts in memory. What it has left when it ends waits in a file of the state
//! folder, and so do the latest refusals, which every host that had a command running may need.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use sandplug_init::codec::{self, Wire, record};
use sandplug_sandbox::ConnectionCount;

const FILE: &str = "connections";
/// For each outcome, so that a flood of refusals can't hide what was reached.
const MAX_DESTINATIONS: usize = 512;
const REFUSALS_KEPT: usize = 64;

/// How often, and when last, each destination was allowed or refused.
#[derive(Default)]
pub struct Tally {
    allowed: Counts,
    refused: Counts,
}

#[derive(Default)]
struct Counts(BTreeMap<String, Count>);

record! {
    #[derive(Clone, Copy, Default)]
    struct Count {
        attempts: u64,
        last_at_nanos: u64,
    }
}

impl Tally {
    pub(crate) fn add(&mut self, destination: String, is_refused: bool, count: Count) {
        if is_refused { &mut self.refused } else { &mut self.allowed }.add(destination, count);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.allowed.0.is_empty() && self.refused.0.is_empty()
    }

    pub(crate) fn is_saved(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// The file for it in a sandbox's folder.
    pub fn open_file(folder: &Path) -> io::Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.read(true).write(true).create(true).truncate(false).open(folder.join(FILE))
    }

    /// Adds it to what the file has.
    pub fn save(self, file: &File) -> io::Result<()> {
        self.with_saved(file)?.write(file)
    }

    /// Returns it with what the file has, and leaves only the latest refusals there, uncounted.
    pub(crate) fn report(self, file: &File) -> io::Result<Vec<ConnectionCount>> {
        let all = self.with_saved(file)?;
        let report: Vec<_> = all.allowed.report(false).chain(all.refused.report(true)).collect();
        if report.iter().any(|it| it.count > 0) {
            // On a full disk, it is better to report twice than never.
            let _ = Self { allowed: Counts::default(), refused: all.refused.latest() }.write(file);
        }
        Ok(report)
    }

    /// Locks the file until it is closed.
    fn with_saved(mut self, mut file: &File) -> io::Result<Self> {
        file.lock()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // It is empty when new, and a power cut may have torn it.
        let saved: Self = codec::from_stored(&bytes).unwrap_or_default();
        saved.allowed.0.into_iter().for_each(|(name, count)| self.allowed.add(name, count));
        saved.refused.0.into_iter().for_each(|(name, count)| self.refused.add(name, count));
        Ok(self)
    }

    fn write(&self, mut file: &File) -> io::Result<()> {
        let bytes = codec::to_stored(self);
        file.rewind()?;
        file.write_all(&bytes).and_then(|()| file.set_len(bytes.len() as u64))
    }
}

impl Counts {
    fn add(&mut self, destination: String, count: Count) {
        let has_room = self.0.len() < MAX_DESTINATIONS || self.0.contains_key(&destination);
        let key = if has_room { destination } else { ConnectionCount::OTHERS.into() };
        let sum = self.0.entry(key).or_default();
        sum.attempts = sum.attempts.saturating_add(count.attempts);
        sum.last_at_nanos = sum.last_at_nanos.max(count.last_at_nanos);
    }

    fn report(&self, is_refused: bool) -> impl Iterator<Item = ConnectionCount> {
        self.0.iter().map(move |(destination, count)| {
            let last_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(count.last_at_nanos);
            ConnectionCount::new(destination.clone(), is_refused, count.attempts, last_at)
        })
    }

    fn latest(self) -> Self {
        let mut counts: Vec<_> = self.0.into_iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(count.last_at_nanos));
        let latest = counts.into_iter().take(REFUSALS_KEPT);
        Self(latest.map(|(name, count)| (name, Count { attempts: 0, ..count })).collect())
    }
}

impl Wire for Tally {
    fn put(&self, output: &mut Vec<u8>) {
        for counts in [&self.allowed, &self.refused] {
            counts.0.clone().into_iter().collect::<Vec<_>>().put(output);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut counts = || Some(Counts(Vec::take(input)?.into_iter().collect()));
        Some(Self { allowed: counts()?, refused: counts()? })
    }
}

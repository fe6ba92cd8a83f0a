//! Reading the memory of the guests in this process, behind the host's back.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

/// Only a guest's memory is followed by this much that is reserved and unreadable.
const RESERVED_BYTES: u64 = 3 << 30;
const MAX_BYTES: u64 = 64 << 20;

/// The whole memory of each guest that holds `mark`.
pub(crate) fn of_guests_with(mark: &str) -> Vec<String> {
    let (memory, mut found, mut readable) =
        (File::open("/proc/self/mem").unwrap(), Vec::new(), 0..0);
    for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let fields: Vec<_> = line.split([' ', '-']).collect();
        let [start, end] = [0, 1].map(|at| u64::from_str_radix(fields[at], 16).unwrap());
        if fields[2].starts_with('r') {
            readable = if readable.end == start { readable.start } else { start }..end;
        } else if end - start >= RESERVED_BYTES && readable.end == start {
            // Other tests' guests come and go meanwhile, and some are very large.
            let size = readable.end - readable.start;
            let mut bytes = vec![0; usize::try_from(size.min(MAX_BYTES)).unwrap()];
            if size <= MAX_BYTES && memory.read_exact_at(&mut bytes, readable.start).is_ok() {
                found.push(String::from_utf8_lossy(&bytes).into_owned());
            }
        }
    }
    found.retain(|text| text.contains(mark));
    found
}

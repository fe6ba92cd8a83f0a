//! The paths in git's index, as `gitformat-index(5)` describes it.

use std::{collections::BTreeSet, io};

/// Times, device, inode, mode, owner and size.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// Version 4 stores only how a path differs from the last, so a small index could spell out more.
const MAX_PATH_BYTES_PER_BYTE: usize = 16;

/// A repository with no index tracks nothing.
pub(super) fn paths(mut index: &[u8], hash_bytes: usize) -> io::Result<BTreeSet<Vec<u8>>> {
    if index.is_empty() {
        return Ok(BTreeSet::new());
    }
    let refusal = |reason| io::Error::new(io::ErrorKind::InvalidInput, reason);
    let paths = take_entries(&mut index, hash_bytes);
    let paths =
        paths.ok_or_else(|| refusal("git's index is damaged or too new; run `git status`"))?;
    if index.starts_with(b"link") {
        return Err(refusal("git's index is split; run `git update-index --no-split-index`"));
    }
    Ok(paths)
}

fn take_entries(input: &mut &[u8], hash_bytes: usize) -> Option<BTreeSet<Vec<u8>>> {
    let mut room = input.len().saturating_mul(MAX_PATH_BYTES_PER_BYTE);
    let (signature, version) = (take::<4>(input)?, u32::from_be_bytes(take(input)?));
    if &signature != b"DIRC" || !(2..=4).contains(&version) {
        return None;
    }
    let (mut paths, mut path) = (BTreeSet::new(), Vec::new());
    for _ in 0..u32::from_be_bytes(take(input)?) {
        let before = input.len();
        input.split_off(..STAT_BYTES + hash_bytes)?;
        if u16::from_be_bytes(take(input)?) & HAS_MORE_FLAGS != 0 {
            take::<2>(input)?;
        }
        let dropped = if version == 4 { take_number(input)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        path.extend(input.split_off(..input.iter().position(|&byte| byte == 0)?)?);
        // One NUL, or before version 4 as many as fill eight bytes.
        input.split_off(..if version == 4 { 1 } else { 8 - (before - input.len()) % 8 })?;
        room = room.checked_sub(path.len())?;
        paths.insert(path.clone());
    }
    Some(paths)
}

fn take<const COUNT: usize>(input: &mut &[u8]) -> Option<[u8; COUNT]> {
    input.split_off(..COUNT)?.try_into().ok()
}

/// Seven bits to a byte, where each byte that follows also adds one.
fn take_number(input: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let [byte] = take(input)?;
        number = number.checked_mul(128)?.checked_add((byte & 0x7f).into())?;
        if byte < 0x80 {
            return Some(number);
        }
        number = number.checked_add(1)?;
    }
}

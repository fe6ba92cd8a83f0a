//! Describing and listing by `find`, where a platform's own calls fall short.

use std::{
    io::ErrorKind,
    time::{Duration, UNIX_EPOCH},
};

use sandplug_sandbox::{Entry, EntryKind, MAX_ENTRIES, Result, SandboxPath};

use crate::{
    file_failures::{failure, from_stderr, too_many},
    finding::Programs,
};

/// Kind, size, mode and time; the path under the start; a link's target.
const FORMAT: &str = r"%y %s %m %T@\0%P\0%l\0";
/// No path of 4,095 bytes is deeper.
const MAX_DEPTH: u32 = 2048;

/// [`Files::stat`](sandplug_sandbox::Files::stat).
pub async fn describe(files: &impl Programs, path: &SandboxPath) -> Result<Entry> {
    let found = find(files, path, &[path.as_str(), "-maxdepth", "0"]).await?.pop();
    found.ok_or_else(|| garbled(path))
}

/// [`Files::list`](sandplug_sandbox::Files::list).
pub async fn list(files: &impl Programs, folder: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
    // The slash follows a link to the folder, and refuses a file.
    let (start, depth) = (format!("{folder}/"), depth.min(MAX_DEPTH).to_string());
    let mut entries = find(files, folder, &[&start, "-mindepth", "1", "-maxdepth", &depth]).await?;
    entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

async fn find(
    files: &impl Programs,
    start: &SandboxPath,
    arguments: &[&str],
) -> Result<Vec<Entry>> {
    let argv = [&["find"], arguments, &["-ignore_readdir_race", "-printf", FORMAT]].concat();
    let output = files.program(start, &argv).await?;
    if output.dropped_bytes > 0 || output.interrupted {
        return Err(too_many(start));
    }
    if !output.status.success() {
        return Err(from_stderr(start, &output.stderr));
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let fields: Vec<_> = printed.split_terminator('\0').take(3 * MAX_ENTRIES + 3).collect();
    let rows = fields.as_chunks().0;
    if rows.len() > MAX_ENTRIES {
        return Err(too_many(start));
    }
    rows.iter().map(|row| parse(start, row).ok_or_else(|| garbled(start))).collect()
}

fn parse(start: &SandboxPath, [facts, name, target]: &[&str; 3]) -> Option<Entry> {
    let path = if name.is_empty() { start.clone() } else { start.join(name).ok()? };
    path.relative_to(start)?;
    let mut facts = facts.split([' ', '.']);
    let kind = match facts.next()? {
        "f" => EntryKind::File,
        "d" => EntryKind::Dir,
        "l" => EntryKind::Symlink,
        _ => EntryKind::Other,
    };
    let (size, mode) = (facts.next()?.parse().ok()?, u32::from_str_radix(facts.next()?, 8).ok()?);
    let (seconds, nanos) =
        (facts.next()?.parse().unwrap_or(0), facts.next()?.get(..9)?.parse().ok()?);
    let modified_at = UNIX_EPOCH.checked_add(Duration::new(seconds, nanos))?;
    let mut entry = Entry::new(path, kind, size, mode, modified_at);
    entry.target = (kind == EntryKind::Symlink).then(|| (*target).into());
    Some(entry)
}

fn garbled(path: &SandboxPath) -> sandplug_sandbox::Failure {
    failure(
        path,
        ErrorKind::Other,
        "cannot read the output of `find` in the sandbox; add GNU findutils to the template",
    )
}

//! A sandbox's files, and the host's folders.

use std::{
    io::{Read, Write},
    time::Duration,
};

use sandplug_guest::{
    ChangeKind, CopyOptions, Entry, EntryKind, Folder, NewFile, Result, Sandbox, Value, supports,
    tool, value, wait_any,
};

use crate::{code_of, in_sandbox};

fn names(entries: Vec<Entry>) -> Vec<String> {
    entries.into_iter().map(|entry| entry.name).collect()
}

fn sha256(sandbox: &Sandbox, path: &str) -> Result<String> {
    Ok(sandbox.command("sha256sum").arg(path).output()?.stdout_text().chars().take(64).collect())
}

/// Uses every file operation, on binary content and names that are not ASCII.
#[tool]
pub(crate) fn files() -> Result<Value> {
    in_sandbox(|sandbox| {
        let files = sandbox.files();
        files.write("d/bytes", (0..=255).collect::<Vec<u8>>())?;
        let script = NewFile::new("d/sub/café 🦀", "héllo").mode(0o755);
        for written in files.write_many(&[script, NewFile::new("d/empty", "")])? {
            written?;
        }
        files.rename("d/empty", "d/moved")?;
        files.chmod("d/moved", 0o600)?;
        let maker = if supports("files.user") { sandbox.files_as("root") } else { sandbox.files() };
        maker.create_dir_all("d/made")?;
        let made = files.stat("d/made")?.kind == EntryKind::Dir;
        files.remove("d/made")?;
        let many = files.read_many(["d/moved", "nope"])?;
        Ok(value!({
            "bytes": files.read("d/bytes")?,
            "sha256": sha256(sandbox, "d/bytes")?,
            "text": files.read_to_string("d/sub/café 🦀")?,
            "not_text": code_of(files.read_to_string("d/bytes")),
            "too_large": code_of(files.read_at_most("d/bytes", 255)),
            "many": many.into_iter().map(code_of).collect::<Value>(),
            "made": made,
            "modes": [files.stat("d/sub/café 🦀")?.mode, files.stat("d/moved")?.mode],
            "listed": names(files.list_dir("d")?),
            "walked": names(files.walk("d", 2)?),
            "not_empty": code_of(files.remove("d")),
            "empty_path": code_of(files.remove_all("")),
            "removed": code_of(files.remove_all("d")),
            "exists": files.exists("d")?,
        }))
    })
}

/// Watches a folder at one level and at any depth, and reports the first file that each sees appear.
#[tool]
pub(crate) fn watch() -> Result<Value> {
    in_sandbox(|sandbox| {
        let files = sandbox.files();
        files.create_dir_all("w/sub")?;
        let watchers = [files.watch("w")?, files.watch_all("w")?];
        sandbox.shell("touch w/sub/deep w/né").output()?;
        let mut created = Vec::new();
        for watcher in watchers {
            created.push(loop {
                wait_any([&watcher.subscribe()], Duration::MAX)?;
                let changes = watcher.changes(Duration::ZERO)?;
                if let Some(change) = changes.into_iter().find(|it| it.kind == ChangeKind::Created)
                {
                    break change.path;
                }
            });
        }
        Ok(value!({ "created": created }))
    })
}

/// Streams a file of `mib` MiB in and out, a MiB at a time. Every byte of a MiB is its number.
#[tool]
pub(crate) fn big_file(mib: u16) -> Result<Value> {
    in_sandbox(|sandbox| {
        let files = sandbox.files();
        let chunks = || (0..=u8::MAX).cycle().take(mib.into()).map(|byte| vec![byte; 1 << 20]);
        let mut writer = files.create("big")?;
        chunks().try_for_each(|chunk| writer.write_all(&chunk))?;
        let written = writer.finish()?;

        let mut reader = files.open("big")?;
        wait_any([&reader.subscribe()], Duration::MAX)?;
        let mut buffer = vec![0; 1 << 20];
        let mut intact = true;
        for chunk in chunks() {
            reader.read_exact(&mut buffer)?;
            intact &= buffer == chunk;
        }
        Ok(value!({ "written": written, "intact": intact, "left": reader.read(&mut buffer)? }))
    })
}

/// Writes and reads a file of `size` bytes whole, however many calls that takes.
#[tool]
pub(crate) fn whole_file(size: u32) -> Result<Value> {
    in_sandbox(|sandbox| {
        let files = sandbox.files();
        let content: Vec<u8> = (0..251).cycle().take(size as usize).collect();
        files.write("whole", &content)?;
        Ok(value!({
            "size": files.stat("whole")?.size,
            "intact": files.read("whole")? == content,
            "one_short": code_of(files.read_at_most("whole", size - 1)),
        }))
    })
}

/// Reads and writes the host folder `data`, and copies its `in` through a sandbox to its `out`.
#[tool]
pub(crate) fn folders() -> Result<Value> {
    in_sandbox(|sandbox| {
        let (folder, files) = (Folder::open("data")?, sandbox.files());
        folder.write("in/new.txt", folder.read_to_string("in/old.txt")?.to_uppercase())?;
        let without_logs = CopyOptions::new().exclude(["*.log"]);
        let sent = folder.copy_to_sandbox("in", &files, "tree", &without_logs)?;
        let fetched = folder.copy_from_sandbox(&files, "tree", "out", &CopyOptions::new())?;
        let repository =
            folder.copy_repository_to_sandbox("in", &files, "r", &CopyOptions::new(), false)?;
        Ok(value!({
            "repository": [repository.copied.files, repository.ignored],
            "sent": [sent.files, sent.bytes],
            "fetched": [fetched.files, fetched.bytes],
            "out": names(folder.list_dir("out")?),
        }))
    })
}

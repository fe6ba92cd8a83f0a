//! The plugin that the benchmarks time. It works in a sandbox that it is lent as `desk`.

use std::io::{Read, Write};

use sandplug_guest::{Context, Result, Sandbox, tool};

sandplug_guest::plugin! {
    tools: [repeat, stat, transfer, files, output],
    capabilities: [Sandboxes, Processes, FilesRead, FilesWrite],
}

fn desk() -> Result<Sandbox> {
    Sandbox::lent("desk")?.context("no sandbox is lent")
}

/// What `extism-peer` does too.
#[tool]
fn repeat(text: String, times: u8) -> Result<String> {
    Ok(text.repeat(times.into()))
}

/// Describes one file many times.
#[tool]
fn stat(count: u32) -> Result<()> {
    let files = desk()?.files();
    Ok((0..count).try_for_each(|_| files.stat("small").map(drop))?)
}

/// Streams a file in and out, and returns how much came back.
#[tool]
fn transfer(count: u32) -> Result<usize> {
    let (files, mut mib) = (desk()?.files(), vec![7; 1 << 20]);
    let mut writer = files.create("big")?;
    (0..count).try_for_each(|_| writer.write_all(&mib))?;
    writer.finish()?;
    let (mut reader, mut size) = (files.open("big")?, 0);
    while let length @ 1.. = reader.read(&mut mib)? {
        size += length;
    }
    Ok(size)
}

/// Writes small files, and returns how many it then lists.
#[tool]
fn files(count: u32) -> Result<usize> {
    let files = desk()?.files();
    (0..count).try_for_each(|number| files.write(&format!("many/{number}"), "text"))?;
    Ok(files.list_dir("many")?.len())
}

/// Runs a command that writes this many MiB, and returns how much was not kept.
#[tool]
fn output(count: u32) -> Result<u64> {
    Ok(desk()?.shell(format!("head -c {count}M /dev/zero")).output()?.dropped_bytes)
}

//! Reading and writing files.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use super::{
    draft::Draft,
    host::Host,
    messages::{Answer, CHUNK_BYTES, Part},
    paths::{find, reopen},
};
use crate::sys::{abi::O_RDONLY, file_calls::contains};

pub(super) fn read(host: &mut Host, paths: &[String], mut max_bytes: u64) -> io::Result<()> {
    for path in paths {
        let sent = send(host, Path::new(path), max_bytes);
        host.conclude(sent.map(|size| max_bytes -= size))?;
    }
    host.flush()
}

fn send(host: &mut Host, path: &Path, max_bytes: u64) -> io::Result<u64> {
    let (file, mut size) = (reopen(&find(path)?, O_RDONLY)?, 0);
    loop {
        let mut chunk = Vec::new();
        let is_last = read_chunk(&file, &mut chunk)?;
        size += chunk.len() as u64;
        if size > max_bytes {
            let reason = format!("larger than {max_bytes} bytes; read it as a stream");
            return Err(io::Error::new(ErrorKind::FileTooLarge, reason));
        }
        if !chunk.is_empty() {
            host.send(&Answer::Chunk { bytes: chunk.into() })?;
        }
        if is_last {
            return Ok(size);
        }
    }
}

/// Adds a chunk to `bytes`, and says whether it is the last.
fn read_chunk(file: &File, bytes: &mut Vec<u8>) -> io::Result<bool> {
    bytes.reserve(CHUNK_BYTES);
    Ok(file.take(CHUNK_BYTES as u64).read_to_end(bytes)? < CHUNK_BYTES)
}

pub(super) fn holds(found: &File, text: &str) -> io::Result<bool> {
    let (file, mut bytes) = (reopen(found, O_RDONLY)?, Vec::new());
    loop {
        let is_last = read_chunk(&file, &mut bytes)?;
        let is_held = contains(&bytes, text.as_bytes());
        if is_held || is_last {
            return Ok(is_held);
        }
        // A match may begin in this chunk and end in the next.
        bytes.drain(..bytes.len().saturating_sub(text.len()));
    }
}

/// If stdin ends before a file's `Commit`, that file stays as it was.
pub(super) fn write(host: &mut Host, count: u64, syncs_new: bool, name: &str) -> io::Result<()> {
    for _ in 0..count {
        let Part::Begin { path, mode } = host.receive()? else {
            return Err(ErrorKind::InvalidData.into());
        };
        let mut draft = unless_failed(host, Draft::begin(Path::new(&path), name))?;
        loop {
            match (host.receive()?, draft.take()) {
                (Part::Chunk { bytes }, Some(open)) => {
                    draft = unless_failed(host, open.file().write_all(&bytes).map(|()| open))?;
                }
                (Part::Chunk { .. }, None) => {}
                (Part::Commit, Some(whole)) => {
                    break host.conclude(whole.commit(mode, syncs_new))?;
                }
                (Part::Commit, None) => break,
                (Part::Begin { .. }, _) => return Err(ErrorKind::InvalidData.into()),
            }
        }
        host.flush()?;
    }
    Ok(())
}

/// Tells of a failure at once, so that the host need not send the rest of a large file.
fn unless_failed(host: &mut Host, draft: io::Result<Draft>) -> io::Result<Option<Draft>> {
    match draft {
        Ok(draft) => Ok(Some(draft)),
        Err(error) => host.conclude(Err(error)).and_then(|()| host.flush()).map(|()| None),
    }
}

//! Runs the embedded program, as a sandbox's init or to copy its files. Everything here blocks.

use std::{
    fs::File,
    io::{self, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, Stdio},
    sync::OnceLock,
};

use rustix::{
    fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    io::Errno,
};

use super::{
    codec,
    erase::path_of,
    protocol::{Reply, Task},
    socket::{self, Received},
};

/// Runs a task in `folder`. The program keeps both files open, and so any lock on them.
pub(super) fn run(task: &Task, folder: &Path, stdout: File, stderr: Stdio) -> io::Result<Received> {
    let (mut ours, theirs) = UnixStream::pair()?;
    // No code of ours runs between fork and exec, so this is safe in a threaded process.
    let mut process = Command::new(path_of(executable()?))
        .arg0("sandplug-init")
        .args(folder.file_name())
        .env_clear()
        .current_dir(folder)
        .stdin(OwnedFd::from(theirs))
        .stdout(stdout)
        .stderr(stderr)
        .spawn()?;
    let sent = ours.write_all(&codec::encode(task));
    let ended = ours.shutdown(Shutdown::Write);
    // It exits once it has forked the init, or has copied. A host that reaps all its children
    // may get there first.
    let _ = process.wait();
    sent.and(ended)?;
    socket::receive(&ours)
}

/// Like [`run`], for a task that ends with its work.
pub(super) fn finish(task: &Task, folder: &Path, stdout: File, stderr: Stdio) -> io::Result<()> {
    match run(task, folder, stdout, stderr)?.0 {
        Reply::Done => Ok(()),
        Reply::Failed { errno, .. } => Err(io::Error::from_raw_os_error(errno)),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// The init, in memory and sealed, so that no sandbox can change it for the next.
fn executable() -> io::Result<&'static File> {
    static EXECUTABLE: OnceLock<File> = OnceLock::new();
    if let Some(file) = EXECUTABLE.get() {
        return Ok(file);
    }
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(match memfd_create("sandplug-init", flags | MemfdFlags::EXEC) {
        // Before Linux 6.3 there is no such flag, and no need for it.
        Err(Errno::INVAL) => memfd_create("sandplug-init", flags)?,
        other => other?,
    });
    file.write_all(sandplug_init::PROGRAM)?;
    let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
    fcntl_add_seals(&file, seals)?;
    Ok(EXECUTABLE.get_or_init(|| file))
}

//! Writes a file in place. In a process of its own, that goes on to the end if the host is killed.

use std::{
    fs::File,
    io::{self, Seek},
    os::fd::AsFd,
};

pub(crate) fn run() -> io::Result<()> {
    let mut target = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut content = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    content.rewind()?;
    let size = io::copy(&mut content, &mut target)?;
    target.set_len(size)?;
    target.sync_data()
}

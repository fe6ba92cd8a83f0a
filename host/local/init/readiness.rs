//! Waiting for several descriptors at once.

use std::{io, os::fd::AsRawFd, time::Duration};

use crate::sys::{self, PollFd};

/// The descriptors to wait for, and afterwards those that are ready.
#[derive(Default)]
pub(crate) struct Readiness(Vec<PollFd>);

impl Readiness {
    pub(crate) fn want<'a, F: AsRawFd + 'a>(
        &mut self,
        files: impl IntoIterator<Item = &'a F>,
        wanted: i16,
    ) {
        let entry = |file: &F| PollFd { fd: file.as_raw_fd(), wanted, happened: 0 };
        self.0.extend(files.into_iter().map(entry));
    }

    pub(crate) fn wait(mut self, patience: Duration) -> io::Result<Self> {
        let millis = i32::try_from(patience.as_millis() + 1).unwrap_or(i32::MAX);
        match sys::wait_for(&mut self.0, millis) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => self.0.retain(|entry| entry.happened != 0),
        }
        self.0.sort_unstable_by_key(|entry| entry.fd);
        Ok(self)
    }

    pub(crate) fn has(&self, file: &impl AsRawFd) -> bool {
        self.0.binary_search_by_key(&file.as_raw_fd(), |entry| entry.fd).is_ok()
    }
}

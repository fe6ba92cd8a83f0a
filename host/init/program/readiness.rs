//! Waiting for several descriptors at once.

use std::{io, os::fd::AsRawFd, time::Duration};

use crate::sys::{abi::pollfd, files};

/// The descriptors to wait for, and afterwards those that are ready.
#[derive(Default)]
pub(crate) struct Readiness(Vec<pollfd>);

impl Readiness {
    pub(crate) fn want<'a, F: AsRawFd + 'a>(
        &mut self,
        files: impl IntoIterator<Item = &'a F>,
        events: i16,
    ) {
        let entry = |file: &F| pollfd { fd: file.as_raw_fd(), events, revents: 0 };
        self.0.extend(files.into_iter().map(entry));
    }

    pub(crate) fn wait(mut self, timeout: Duration) -> io::Result<Self> {
        let millis = i32::try_from(timeout.as_millis() + 1).unwrap_or(i32::MAX);
        match files::poll(&mut self.0, millis) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => self.0.retain(|entry| entry.revents != 0),
        }
        self.0.sort_unstable_by_key(|entry| entry.fd);
        Ok(self)
    }

    pub(crate) fn has(&self, file: &impl AsRawFd) -> bool {
        self.0.binary_search_by_key(&file.as_raw_fd(), |entry| entry.fd).is_ok()
    }
}

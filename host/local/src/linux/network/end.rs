//! Noticing that a namespace has ended.

use std::{io, os::fd::OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::net::unix::pipe::Receiver;

/// No pipe, but never read either: this is Tokio's safe way to wait for any descriptor.
pub(super) struct EndSignal(Receiver);

impl EndSignal {
    pub(super) fn new(descriptor: OwnedFd) -> io::Result<Self> {
        Receiver::from_owned_fd_unchecked(descriptor).map(Self)
    }

    /// Asks the kernel, since a task that waits for it may not have run yet.
    pub(super) fn has_come(&self) -> bool {
        let mut signals = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut signals, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    pub(super) async fn wait(&self) {
        // It fails only when its runtime ends.
        let _ = self.0.readable().await;
    }
}

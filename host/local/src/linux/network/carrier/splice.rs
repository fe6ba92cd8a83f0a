//! Moving bytes between two sockets inside the kernel.

use std::{
    cell::Cell,
    io,
    os::fd::{AsFd, OwnedFd},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::{
    net::{Shutdown, shutdown},
    pipe::{self, PipeFlags, SpliceFlags},
};
use sandplug_network::carrier::reset_on_drop;
use socket2::SockRef;
use tokio::{io::Interest, net::TcpStream};

/// The most that waits here for a reader, in each direction.
const PIPE_BYTES: usize = 256 << 10;

thread_local! {
    /// Linux limits a user's pipes, so a connection has one only while it has bytes to deliver.
    static SPARE: Cell<Option<(OwnedFd, OwnedFd)>> = const { Cell::new(None) };
}

/// Relays until both directions have ended. If this is dropped sooner, both ends are reset, so
/// that neither takes half of a download for all of it.
pub(super) async fn join(client: TcpStream, server: TcpStream) -> io::Result<()> {
    [&client, &server].into_iter().try_for_each(reset_on_drop)?;
    let was_reset = AtomicBool::new(false);
    let (upload, download) =
        (pump(&client, &server, &was_reset), pump(&server, &client, &was_reset));
    tokio::select! {
        biased;
        ended = async { tokio::try_join!(upload, download) } => ended?,
        // Nothing else would notice the end of a client that has no more to say.
        _ = client.ready(Interest::ERROR) => return Ok(()),
    };
    [&client, &server].into_iter().try_for_each(|it| SockRef::from(it).set_linger(None))
}

/// Fails only if `from` does. One that takes no more may still have an answer on its way.
///
/// Linux reports a reset once. If a write gets that report, the next read looks like a clean end.
async fn pump(from: &TcpStream, to: &TcpStream, was_reset: &AtomicBool) -> io::Result<()> {
    loop {
        let filling = from.async_io(Interest::READABLE, || {
            let (output, input) = SPARE.take().map_or_else(new_pipe, Ok)?;
            match splice(from, &input, PIPE_BYTES) {
                Ok(count @ 1..) => Ok(Some((output, input, count))),
                nothing => {
                    SPARE.set(Some((output, input)));
                    nothing.map(|_| None)
                }
            }
        });
        let Some((output, input, mut left)) = filling.await? else {
            if was_reset.load(Relaxed) {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            let _ = shutdown(to, Shutdown::Write);
            return Ok(());
        };
        while left > 0 {
            let sending = to.async_io(Interest::WRITABLE, || splice(&output, to, left));
            match sending.await {
                Ok(sent) => left -= sent,
                Err(error) => {
                    was_reset.fetch_or(error.kind() == io::ErrorKind::ConnectionReset, Relaxed);
                    return Ok(());
                }
            }
        }
        SPARE.set(Some((output, input)));
    }
}

fn new_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (output, input) = pipe::pipe_with(PipeFlags::NONBLOCK)?;
    // A smaller one is only slower.
    let _ = pipe::fcntl_setpipe_size(&input, PIPE_BYTES);
    Ok((output, input))
}

fn splice(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    Ok(pipe::splice(from, None, to, None, most, SpliceFlags::NONBLOCK)?)
}

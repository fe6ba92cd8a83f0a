//! Frames and descriptors on the sockets in a sandbox's state folder.

use std::{
    io::{self, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

use rustix::{
    fs::{Mode, OFlags},
    io::retry_on_intr,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
};
use tokio::io::{AsyncReadExt, Interest};

use super::{
    codec::{self, Wire},
    erase::path_of,
    protocol::{Reply, Request, SOCKET},
    store::StateFolder,
};

/// How long an init may take over something that it should do at once.
pub(super) const INIT_TIMEOUT: Duration = Duration::from_mins(1);

/// A reply, and the descriptor that came with it.
pub(super) type Received<R = Reply> = (R, Option<OwnedFd>);

/// A path to a socket that is short enough for an address, as long as the descriptor is open.
pub(super) fn address(slot: &StateFolder, name: &str) -> io::Result<(String, OwnedFd)> {
    let folder = rustix::fs::open(&slot.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    Ok((format!("{}/{name}", path_of(&folder)), folder))
}

/// Makes a request, and blocks for its one reply. Nothing if there is no init to give it.
pub(super) fn call(slot: &StateFolder, request: &Request) -> io::Result<Option<Received>> {
    Ok(converse(slot, SOCKET, request)?.map(|(received, _)| received))
}

/// Like [`call`], on any socket of the folder. It also returns the connection.
pub(super) fn converse<R: Wire>(
    slot: &StateFolder,
    name: &str,
    request: &impl Wire,
) -> io::Result<Option<(Received<R>, UnixStream)>> {
    let calling = address(slot, name).and_then(|(address, _folder)| {
        let mut stream = UnixStream::connect(address)?;
        stream.write_all(&codec::encode(request))?;
        Ok((receive(&stream)?, stream))
    });
    match calling {
        Err(error) if is_hang_up(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The init hangs up only after its last reply, so a broken connection means that it has ended.
pub(super) fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
    )
}

/// Blocks for one reply.
pub(super) fn receive<R: Wire>(mut stream: &UnixStream) -> io::Result<Received<R>> {
    stream.set_read_timeout(Some(INIT_TIMEOUT))?;
    let mut frame = vec![0; codec::HEADER_BYTES];
    let (count, descriptor) = receive_with_descriptor(stream, &mut frame)?;
    stream.read_exact(frame.get_mut(count..).unwrap_or_default())?;
    frame.resize(codec::frame_size(&frame)?, 0);
    stream.read_exact(frame.get_mut(codec::HEADER_BYTES..).unwrap_or_default())?;
    Ok((codec::decode(&frame)?, descriptor))
}

/// Like [`receive`], with no limit on its time.
pub(super) async fn receive_async<R: Wire>(
    stream: &mut tokio::net::UnixStream,
) -> io::Result<Received<R>> {
    let mut frame = vec![0; codec::HEADER_BYTES];
    let reading = || receive_with_descriptor(&*stream, &mut frame);
    let (count, descriptor) = stream.async_io(Interest::READABLE, reading).await?;
    stream.read_exact(frame.get_mut(count..).unwrap_or_default()).await?;
    frame.resize(codec::frame_size(&frame)?, 0);
    stream.read_exact(frame.get_mut(codec::HEADER_BYTES..).unwrap_or_default()).await?;
    Ok((codec::decode(&frame)?, descriptor))
}

/// Reads some bytes, and the descriptor that was sent with them.
fn receive_with_descriptor(
    socket: impl AsFd,
    buffer: &mut [u8],
) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(buffer)];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| recvmsg(&socket, &mut parts, &mut control, flags))?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((received.bytes, descriptor))
}

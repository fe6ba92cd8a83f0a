//! What the carrier asks of the sandbox's init.

use std::{
    io,
    net::SocketAddr,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use socket2::Socket;

use crate::platform::{
    blocking,
    protocol::{Reply, Request, SOCKET, Use},
    socket,
    store::StateFolder,
};

/// The sandbox's state folder, which is the carrier's working folder.
pub(super) fn state_folder() -> StateFolder {
    StateFolder { id: String::new(), path: ".".into() }
}

/// The descriptor that answers a request, and the connection that it came on. Blocks.
pub(super) fn descriptor(request: &Request) -> io::Result<(OwnedFd, UnixStream)> {
    match socket::converse::<Reply>(&state_folder(), SOCKET, request)? {
        Some(((_, Some(descriptor)), connection)) => Ok((descriptor, connection)),
        Some(((Reply::Failed { errno, .. }, _), _)) => Err(io::Error::from_raw_os_error(errno)),
        _ => Err(io::Error::other("the sandbox is not running")),
    }
}

/// A socket inside that can bind to `address`. A paused sandbox stays so.
pub(super) async fn socket_for_upkeep(address: SocketAddr) -> io::Result<Socket> {
    new_socket(Request::OpenSocket { ipv6: address.is_ipv6() }).await
}

/// One that can connect to `address`. That restarts the idle timer, and wakes a sandbox that may.
pub(super) async fn socket_for_request(address: SocketAddr) -> io::Result<Socket> {
    new_socket(Use::OpenSocket { ipv6: address.is_ipv6() }.into()).await
}

async fn new_socket(request: Request) -> io::Result<Socket> {
    blocking(move || Ok(descriptor(&request)?.0.into())).await
}

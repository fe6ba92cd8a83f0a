//! The sockets inside a sandbox, which each provider reaches in its own way.

use std::{io, net::SocketAddr, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::sleep,
};

use super::connection::ACCEPT_PAUSE;

/// A connection may be silent for ever. After this long, the kernel checks on its other end.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_mins(1));

/// A connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// A sandbox's network namespace.
pub trait Inside: Clone + Send + Sync + 'static {
    /// A TCP connection there.
    type Stream: Stream;
    /// A TCP listener there.
    type Listener: Listener<Stream = Self::Stream>;

    /// Listens, and leaves a paused sandbox so. With `holds_syns`, the listener gets the filter of
    /// [`hold_syns`](crate::diversion::hold_syns).
    fn listen(
        &self,
        address: SocketAddr,
        holds_syns: bool,
    ) -> impl Future<Output = io::Result<Self::Listener>> + Send;

    /// Connects for a request, which restarts the idle timer and wakes a sandbox that may.
    ///
    /// The outer error is the sandbox's, and the inner one the connection's.
    fn connect(
        &self,
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<io::Result<Self::Stream>>> + Send;

    /// Relays until both directions have ended. If this is dropped sooner, both ends are reset, so
    /// that neither takes half of a download for all of it.
    fn join(client: Self::Stream, server: TcpStream)
    -> impl Future<Output = io::Result<()>> + Send;

    /// Resets a connection that nobody awaits.
    fn reset(client: Self::Stream);
}

/// A TCP listener. Dropping it frees its port.
pub trait Listener: Send + 'static {
    /// What it accepts.
    type Stream: Stream;

    /// Where it listens.
    fn address(&self) -> io::Result<SocketAddr>;

    /// The next connection. Nothing if no more can come.
    fn next(&mut self) -> impl Future<Output = Option<Accepted<Self::Stream>>> + Send;
}

/// A connection that a [`Listener`] has accepted.
pub struct Accepted<S> {
    /// Its bytes.
    pub stream: S,
    /// Where it comes from.
    pub client: SocketAddr,
    /// Where the client has connected to, which is not the listener if it was diverted.
    pub destination: SocketAddr,
}

/// A socket for DNS queries, or for the first packets of connections.
pub trait Datagrams: Send + Sync + 'static {
    /// The next one, with its sender if the socket tells that. Nothing if no more can come.
    fn receive(&self) -> impl Future<Output = Option<(Vec<u8>, Option<SocketAddr>)>> + Send;

    /// It may be lost, and then the client asks again.
    fn send(&self, bytes: &[u8], to: SocketAddr);
}

/// The sockets to which the kernel brings one family's connections.
pub struct Diverted<L, D> {
    /// It accepts only the SYNs that are let through.
    pub listener: L,
    /// It receives every SYN in the sandbox as an IP packet, and sends such packets with
    /// [`MARK`](crate::diversion::MARK).
    pub packets: D,
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    fn address(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }

    async fn next(&mut self) -> Option<Accepted<TcpStream>> {
        loop {
            match self.accept().await {
                Ok((stream, client)) => {
                    // The two ends have already chosen when to send.
                    let _ = stream.set_nodelay(true);
                    if let Ok(destination) = stream.local_addr() {
                        return Some(Accepted { stream, client, destination });
                    }
                }
                // Most likely there is no descriptor to be had just now.
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

/// Prepares one end for [`Inside::join`]. To undo it at a clean end, clear the socket's linger time.
pub fn reset_on_drop(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    socket.set_linger(Some(Duration::ZERO))
}

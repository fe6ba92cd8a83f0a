//! The sockets inside the sandbox, which the carrier holds itself.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
    time::Duration,
};

use rustix::{
    io::Errno,
    net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketType},
};
use sandplug_network::{
    carrier::{Datagrams, Diverted, Inside, in_time},
    diversion::{self, Batch},
    messages::EGRESS_PORT,
};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

use super::{
    handshake::{self, Handshakes},
    init, splice,
};

const BACKLOG: i32 = 1024;
const MAX_QUERY_BYTES: usize = 512;

/// The sandbox's network namespace, in which the init makes sockets.
#[derive(Clone)]
pub(super) struct Namespace;

impl Inside for Namespace {
    type Stream = TcpStream;
    type Listener = TcpListener;

    async fn listen(&self, address: SocketAddr, holds_syns: bool) -> io::Result<TcpListener> {
        let listener = init::socket_for_upkeep(address).await?;
        listen(&listener, address, holds_syns)?;
        TcpListener::from_std(listener.into())
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<io::Result<TcpStream>> {
        let socket = init::socket_for_request(address).await?;
        // The two ends have already chosen when to send.
        let _ = socket.set_tcp_nodelay(true);
        Ok(in_time(TcpSocket::from_std_stream(socket.into()).connect(address)).await)
    }

    async fn join(client: TcpStream, server: TcpStream) -> io::Result<()> {
        splice::join(client, server).await
    }

    fn reset(client: TcpStream) {
        let _ = SockRef::from(&client).set_linger(Some(Duration::ZERO));
    }
}

/// The socket for DNS, which the init has lent.
pub(super) struct Resolver(pub(super) UdpSocket);

impl Datagrams for Resolver {
    async fn receive(&self) -> Option<(Vec<u8>, Option<SocketAddr>)> {
        let mut query = Vec::with_capacity(MAX_QUERY_BYTES);
        loop {
            if let Ok((_, client)) = self.0.recv_buf_from(&mut query).await {
                return Some((query, Some(client)));
            }
        }
    }

    fn send(&self, bytes: &[u8], to: SocketAddr) {
        let _ = net::sendto(&self.0, bytes, SendFlags::empty(), &to);
    }
}

/// Diverts the family of `loopback`. Call it inside the sandbox's network namespace.
pub(super) fn divert(loopback: IpAddr) -> io::Result<Diverted<Socket, Handshakes<OwnedFd>>> {
    let usual = SocketAddr::new(loopback, EGRESS_PORT);
    let listener = Socket::new(Domain::for_address(usual), Type::STREAM.nonblocking(), None)?;
    match loopback {
        IpAddr::V4(_) => listener.set_ip_transparent_v4(true)?,
        IpAddr::V6(_) => listener.set_ip_transparent_v6(true)?,
    }
    // A program inside may have taken the usual port.
    listen(&listener, usual, true).or_else(|_| listen(&listener, (loopback, 0).into(), true))?;
    let packets = Handshakes::open(loopback)?;
    let batches = diversion::divert_to(listener.local_addr()?.as_socket().unwrap_or(usual));
    batches.iter().try_for_each(send_to_kernel)?;
    Ok(Diverted { listener, packets })
}

/// Hands the sockets to the runtime.
pub(super) fn register(
    Diverted { listener, packets }: Diverted<Socket, Handshakes<OwnedFd>>,
) -> io::Result<Diverted<TcpListener, Handshakes>> {
    Ok(Diverted { listener: TcpListener::from_std(listener.into())?, packets: packets.register()? })
}

fn listen(listener: &Socket, address: SocketAddr, holds_syns: bool) -> io::Result<()> {
    if holds_syns {
        handshake::attach_filter(listener, diversion::hold_syns())?;
        listener.set_reuse_address(true)?;
    }
    listener.bind(&address.into())?;
    listener.listen(BACKLOG)
}

fn send_to_kernel(batch: &Batch) -> io::Result<()> {
    let protocol = batch.protocol.cast_unsigned().try_into().ok().map(Protocol::from_raw);
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, protocol)?;
    net::send(&socket, &batch.requests, SendFlags::empty())?;
    let mut answer = [0; Batch::ANSWER_BYTES];
    match net::recv(&socket, &mut answer, RecvFlags::DONTWAIT) {
        Err(Errno::AGAIN) => Ok(()),
        Err(errno) => Err(errno.into()),
        Ok(_) => Err(io::Error::from_raw_os_error(Batch::error_in(answer))),
    }
}

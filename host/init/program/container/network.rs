//! The relay's sockets for the sandbox's network. The host decides what becomes of all they bring.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, ErrorKind::WouldBlock, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::unix::net::UnixStream,
};

use super::SOCKET;
use crate::{
    codec,
    peer::Peer,
    protocol::Request,
    readiness::Readiness,
    sockets::{Message, Socket},
    sys::{
        abi::{POLLIN, POLLOUT},
        network,
    },
};

/// Room for a DNS query, and for the largest IP and TCP headers.
const MAX_DATAGRAM_BYTES: usize = 512;
/// So that a flood leaves the relay time for its other work.
const DATAGRAMS_AT_ONCE: usize = 64;
/// For each listener. Further connections wait in the kernel's queue.
const MAX_UNCLAIMED: usize = 64;
/// The listeners come first in a table, and this is room for thousands.
const MAX_TABLE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Sockets {
    open: Vec<OpenSocket>,
    last_id: u64,
}

struct OpenSocket {
    /// The other end of its channel's socket.
    host: Peer,
    kind: Kind,
    /// Connections that the host has been told of, and has given no channel yet.
    unclaimed: BTreeMap<u64, TcpStream>,
}

enum Kind {
    /// The init leaves the socket alone while `_init` is connected.
    Resolver {
        socket: UdpSocket,
        _init: UnixStream,
    },
    Packets {
        receiver: UdpSocket,
        sender: UdpSocket,
    },
    Listener(TcpListener),
    Connecting(TcpStream),
    /// It has given all its messages.
    Finished,
}

impl Sockets {
    /// Returns the socket for its channel.
    pub(super) fn open(&mut self, socket: Socket) -> io::Result<UnixStream> {
        // The host may have just closed one that has the same port.
        self.open.retain_mut(OpenSocket::send_for_host);
        let (own, for_channel) = UnixStream::pair()?;
        let mut host = Peer::admit(own).ok_or(io::ErrorKind::Other)?;
        let (kind, first) = open(socket).unwrap_or_else(|it| (Kind::Finished, Some(failed(&it))));
        first.inspect(|message| host.send(message));
        self.open.push(OpenSocket { host, kind, unclaimed: BTreeMap::new() });
        Ok(for_channel)
    }

    pub(super) fn claim(&mut self, id: u64) -> io::Result<TcpStream> {
        let found = self.open.iter_mut().find_map(|socket| socket.unclaimed.remove(&id));
        found.ok_or(io::ErrorKind::NotFound.into())
    }

    pub(super) fn register(&self, readiness: &mut Readiness) {
        for OpenSocket { host, kind, unclaimed } in &self.open {
            readiness.want([host], if host.is_behind() { POLLIN | POLLOUT } else { POLLIN });
            match kind {
                // Meanwhile the kernel holds what comes, or drops it.
                _ if host.is_behind() || unclaimed.len() >= MAX_UNCLAIMED => {}
                Kind::Resolver { socket, .. } | Kind::Packets { receiver: socket, .. } => {
                    readiness.want([socket], POLLIN);
                }
                Kind::Listener(listener) => readiness.want([listener], POLLIN),
                Kind::Connecting(stream) => readiness.want([stream], POLLOUT),
                Kind::Finished => {}
            }
        }
    }

    pub(super) fn advance(&mut self, readiness: &Readiness) {
        self.open.retain_mut(|socket| {
            socket.receive_for_host(readiness, &mut self.last_id);
            !readiness.has(&socket.host) || socket.send_for_host()
        });
    }
}

impl OpenSocket {
    /// Returns whether its channel is still open.
    fn send_for_host(&mut self) -> bool {
        self.host.flush();
        loop {
            match (self.host.request(), &self.kind) {
                (
                    Ok(Message::Datagram { bytes, peer: Some(to) }),
                    Kind::Resolver { socket, .. } | Kind::Packets { sender: socket, .. },
                ) => drop(socket.send_to(&bytes, to)),
                (Ok(_), _) => return false,
                (Err(error), _) => return error.kind() == WouldBlock,
            }
        }
    }

    fn receive_for_host(&mut self, readiness: &Readiness, last_id: &mut u64) {
        match &self.kind {
            Kind::Resolver { socket, .. } if readiness.has(socket) => {
                pass_datagrams(&mut self.host, |buffer| {
                    socket.recv_from(buffer).map(|(size, client)| (size, Some(client)))
                });
            }
            Kind::Packets { receiver, .. } if readiness.has(receiver) => {
                pass_datagrams(&mut self.host, |buffer| Ok((receiver.recv(buffer)?, None)));
            }
            Kind::Listener(listener) if readiness.has(listener) => {
                let _ = listener.accept().and_then(|(stream, _)| self.offer(stream, last_id));
            }
            Kind::Connecting(stream) if readiness.has(stream) => {
                let connected = stream.take_error().and_then(|error| error.map_or(Ok(()), Err));
                let stream = connected.and_then(|()| stream.try_clone());
                if let Err(error) = stream.and_then(|stream| self.offer(stream, last_id)) {
                    self.host.send(&failed(&error));
                }
                self.kind = Kind::Finished;
            }
            _ => {}
        }
    }

    fn offer(&mut self, stream: TcpStream, last_id: &mut u64) -> io::Result<()> {
        // Should the host leave, its other end must not take half of a download for all of it.
        network::set_resets_on_close(&stream, true)?;
        network::keep_alive(&stream)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let (remote, local) = (stream.peer_addr()?, stream.local_addr()?);
        *last_id += 1;
        self.host.send(&Message::Connected { id: *last_id, remote, local });
        self.unclaimed.insert(*last_id, stream);
        Ok(())
    }
}

fn pass_datagrams(
    host: &mut Peer,
    receive: impl Fn(&mut [u8]) -> io::Result<(usize, Option<SocketAddr>)>,
) {
    let mut buffer = [0; MAX_DATAGRAM_BYTES];
    for _ in 0..DATAGRAMS_AT_ONCE {
        let Ok((size, peer)) = receive(&mut buffer) else { return };
        host.send(&Message::Datagram {
            bytes: buffer.get(..size).unwrap_or_default().into(),
            peer,
        });
    }
}

/// Also returns its first message, if that is known at once.
fn open(socket: Socket) -> io::Result<(Kind, Option<Message>)> {
    let opened = |kind, port| (kind, Some(Message::Opened { port }));
    let answered = |bytes: &[u8]| {
        (Kind::Finished, Some(Message::Datagram { bytes: bytes.into(), peer: None }))
    };
    Ok(match socket {
        Socket::Resolver => {
            let mut init = UnixStream::connect(SOCKET)?;
            init.write_all(&codec::encode(&Request::BorrowResolver))?;
            let socket = network::receive_descriptor(&init)?.into();
            opened(Kind::Resolver { socket, _init: init }, 0)
        }
        Socket::Packets { ipv6, filter, mark } => {
            let receiver = network::packet_receiver(ipv6, &filter)?;
            opened(Kind::Packets { receiver, sender: network::packet_sender(ipv6, mark)? }, 0)
        }
        Socket::Listener { address, filter, is_transparent } => {
            let listener = network::listen(address, &filter, is_transparent)?;
            let port = listener.local_addr()?.port();
            opened(Kind::Listener(listener), port)
        }
        Socket::Connection { address } => {
            (Kind::Connecting(network::start_connecting(address)?), None)
        }
        Socket::Netlink { protocol, requests } => {
            let (socket, mut answer) = (network::netlink(protocol)?, [0; MAX_DATAGRAM_BYTES]);
            socket.send(&requests)?;
            match socket.recv(&mut answer) {
                Err(error) if error.kind() == WouldBlock => answered(&[]),
                size => answered(answer.get(..size?).unwrap_or_default()),
            }
        }
        Socket::TcpTable { ipv6 } => {
            let mut table = Vec::new();
            let file = File::open(if ipv6 { "/proc/net/tcp6" } else { "/proc/net/tcp" })?;
            file.take(MAX_TABLE_BYTES).read_to_end(&mut table)?;
            answered(&table)
        }
    })
}

fn failed(error: &io::Error) -> Message {
    let is_in_use = error.kind() == io::ErrorKind::AddrInUse;
    Message::Failed { reason: error.to_string(), is_in_use }
}

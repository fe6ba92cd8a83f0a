//! The sockets inside the container, which a relay holds for the carrier.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use sandplug_init::{
    codec,
    protocol::{Reply, Request, Use},
    relay::Target,
    sockets::{Message, Socket},
};
use sandplug_network::{
    carrier::{Accepted, Datagrams, Diverted, Inside, Listener, in_time},
    diversion::{self, Batch, Instruction, MARK},
    messages::{EGRESS_PORT, receive},
};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, split},
    net::TcpStream,
    sync::{Mutex, mpsc},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::join::join;
use crate::relay::{Channel, Relay};

/// How long the relay of the last carrier may take to give up its sockets.
const HANDOVER_TIME: Duration = Duration::from_secs(1);
const HANDOVER_PAUSE: Duration = Duration::from_millis(10);
/// Past this, a datagram is lost, and its client asks again.
const MAX_UNSENT_DATAGRAMS: usize = 1024;

/// A container's network namespace, through one relay.
#[derive(Clone)]
pub(super) struct Container {
    relay: Relay,
    /// Set once a socket has shown that the relay is gone.
    pub(super) lost: CancellationToken,
}

impl Container {
    pub(super) fn new(relay: Relay) -> Self {
        Self { relay, lost: CancellationToken::new() }
    }

    pub(super) async fn resolver(&self) -> io::Result<RelayedDatagrams> {
        self.datagrams(Socket::Resolver).await
    }

    /// Diverts the family of `loopback`.
    pub(super) async fn divert(
        &self,
        loopback: IpAddr,
    ) -> io::Result<Diverted<RelayedListener, RelayedDatagrams>> {
        let listen = |port| self.listener((loopback, port).into(), true, true);
        let deadline = Instant::now() + HANDOVER_TIME;
        let listener = loop {
            match listen(EGRESS_PORT).await {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => return Err(error),
                Err(_) if Instant::now() < deadline => sleep(HANDOVER_PAUSE).await,
                // A program inside has taken the usual port.
                Err(_) => break listen(0).await?,
                Ok(listener) => break listener,
            }
        };
        let (ipv6, filter) = (loopback.is_ipv6(), to_wire(diversion::show_syns(loopback)));
        let packets = self.datagrams(Socket::Packets { ipv6, filter, mark: MARK }).await?;
        for Batch { protocol, requests } in diversion::divert_to(listener.address) {
            let answer = self.ask(Socket::Netlink { protocol, requests: requests.into() }).await?;
            if let Some(answer) = answer.first_chunk() {
                let errno = Batch::error_in(*answer);
                return Err(io::Error::other(format!("netlink answered with error {errno}")));
            }
        }
        Ok(Diverted { listener, packets })
    }

    /// The answer of a socket that gives only one.
    pub(super) async fn ask(&self, socket: Socket) -> io::Result<Box<[u8]>> {
        match self.open(socket).await? {
            (Message::Datagram { bytes, .. }, _) => Ok(bytes),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    async fn listener(
        &self,
        mut address: SocketAddr,
        holds_syns: bool,
        is_transparent: bool,
    ) -> io::Result<RelayedListener> {
        let filter = if holds_syns { to_wire(diversion::hold_syns()) } else { Vec::new() };
        let opened = self.open(Socket::Listener { address, filter, is_transparent }).await?;
        let (Message::Opened { port }, channel) = opened else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        address.set_port(port);
        Ok(RelayedListener { relay: self.relay.clone(), channel, address })
    }

    async fn datagrams(&self, socket: Socket) -> io::Result<RelayedDatagrams> {
        let (received, mut sent) = split(self.open(socket).await?.1);
        let (unsent, mut queue) = mpsc::channel::<Vec<u8>>(MAX_UNSENT_DATAGRAMS);
        tokio::spawn(async move {
            while let Some(frame) = queue.recv().await
                && sent.write_all(&frame).await.is_ok()
            {}
        });
        Ok(RelayedDatagrams { received: Mutex::new(received), unsent, lost: self.lost.clone() })
    }

    /// Returns the socket's first message, and its channel.
    async fn open(&self, socket: Socket) -> io::Result<(Message, Channel)> {
        let is_immediate = !matches!(socket, Socket::Connection { .. });
        let mut channel = self.relay.open(Target::Socket { socket });
        match in_time(receive(&mut channel)).await {
            Ok(Message::Failed { is_in_use: true, .. }) => Err(io::ErrorKind::AddrInUse.into()),
            Ok(Message::Failed { reason, .. }) => Err(io::Error::other(format!("{reason:.200}"))),
            Ok(first) => Ok((first, channel)),
            Err(error) => {
                // Only a connection waits for a program of the sandbox, which may be slow.
                if is_immediate {
                    self.lost.cancel();
                }
                Err(error)
            }
        }
    }

    /// Restarts the idle timer, and wakes a sandbox that may.
    async fn count_use(&self) -> io::Result<()> {
        let mut init = self.relay.open(Target::Init);
        init.write_all(&codec::encode(&Request::from(Use::Nothing))).await?;
        match in_time(receive(&mut init)).await {
            Ok(Reply::Done) => Ok(()),
            _ => Err(io::Error::other("the sandbox is not running")),
        }
    }
}

impl Inside for Container {
    type Stream = Channel;
    type Listener = RelayedListener;

    async fn listen(&self, address: SocketAddr, holds_syns: bool) -> io::Result<RelayedListener> {
        self.listener(address, holds_syns, false).await
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<io::Result<Channel>> {
        self.count_use().await?;
        Ok(match self.open(Socket::Connection { address }).await {
            Ok((Message::Connected { id, .. }, _announcer)) => {
                Ok(self.relay.open(Target::Connection { id }))
            }
            Ok(_) => Err(io::ErrorKind::InvalidData.into()),
            Err(error) => Err(error),
        })
    }

    async fn join(client: Channel, server: TcpStream) -> io::Result<()> {
        join(client, server).await
    }

    fn reset(_client: Channel) {}
}

pub(super) struct RelayedListener {
    relay: Relay,
    channel: Channel,
    address: SocketAddr,
}

impl Listener for RelayedListener {
    type Stream = Channel;

    fn address(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }

    async fn next(&mut self) -> Option<Accepted<Channel>> {
        let Ok(Message::Connected { id, remote, local }) = receive(&mut self.channel).await else {
            return None;
        };
        let stream = self.relay.open(Target::Connection { id });
        Some(Accepted { stream, client: remote, destination: local })
    }
}

pub(super) struct RelayedDatagrams {
    received: Mutex<ReadHalf<Channel>>,
    unsent: mpsc::Sender<Vec<u8>>,
    lost: CancellationToken,
}

impl Datagrams for RelayedDatagrams {
    async fn receive(&self) -> Option<(Vec<u8>, Option<SocketAddr>)> {
        if let Ok(Message::Datagram { bytes, peer }) =
            receive(&mut *self.received.lock().await).await
        {
            return Some((bytes.into(), peer));
        }
        self.lost.cancel();
        None
    }

    fn send(&self, bytes: &[u8], to: SocketAddr) {
        let datagram = Message::Datagram { bytes: bytes.into(), peer: Some(to) };
        let _ = self.unsent.try_send(codec::encode(&datagram));
    }
}

fn to_wire(filter: [Instruction; 7]) -> Vec<u64> {
    let pack = |Instruction { code, skip_if_not, value }| {
        u64::from(code) | u64::from(skip_if_not) << 24 | u64::from(value) << 32
    };
    filter.map(pack).into()
}

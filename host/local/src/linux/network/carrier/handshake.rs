//! The sockets by which the carrier sees each SYN in the sandbox, and lets it through or resets it.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
};

use rustix::net::SendFlags;
use sandplug_network::{
    carrier::Datagrams,
    diversion::{Instruction, MARK, show_syns},
};
use socket2::{Domain, Protocol, SockAddr, SockAddrStorage, SockFilter, Socket, Type};
use tokio::net::UdpSocket;

/// Room for the largest IP and TCP headers.
const MAX_HEADER_BYTES: usize = 128;
const ETH_P_IP: u16 = 0x0800;
const ETH_P_IPV6: u16 = 0x86DD;

/// The sockets that see and answer the SYNs of one family.
pub(super) struct Handshakes<Watcher = UdpSocket> {
    /// A packet socket. Tokio reads it as it would any other with datagrams.
    watcher: Watcher,
    sender: Socket,
}

impl Handshakes<OwnedFd> {
    /// Call it inside the sandbox's network namespace.
    pub(super) fn open(loopback: IpAddr) -> io::Result<Self> {
        let (domain, ether_type) = match loopback {
            IpAddr::V4(_) => (Domain::IPV4, ETH_P_IP),
            IpAddr::V6(_) => (Domain::IPV6, ETH_P_IPV6),
        };
        let watcher = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), None)?;
        attach_filter(&watcher, show_syns(loopback))?;
        watcher.bind(&on_loopback(ether_type))?;
        let raw = Protocol::from(libc::IPPROTO_RAW);
        let sender = Socket::new(domain, Type::RAW.nonblocking(), Some(raw))?;
        sender.set_mark(MARK)?;
        Ok(Self { watcher: watcher.into(), sender })
    }

    pub(super) fn register(self) -> io::Result<Handshakes> {
        let watcher = UdpSocket::from_std(self.watcher.into())?;
        Ok(Handshakes { watcher, sender: self.sender })
    }
}

impl Datagrams for Handshakes {
    async fn receive(&self) -> Option<(Vec<u8>, Option<SocketAddr>)> {
        let mut packet = Vec::with_capacity(MAX_HEADER_BYTES);
        while self.watcher.recv_buf(&mut packet).await.is_err() {}
        Some((packet, None))
    }

    fn send(&self, packet: &[u8], to: SocketAddr) {
        let _ = rustix::net::sendto(&self.sender, packet, SendFlags::empty(), &to);
    }
}

pub(super) fn attach_filter(socket: &Socket, filter: [Instruction; 7]) -> io::Result<()> {
    socket.attach_filter(&filter.map(|it| SockFilter::new(it.code, 0, it.skip_if_not, it.value)))
}

#[expect(unsafe_code, reason = "no crate that we use has a `sockaddr_ll`")]
fn on_loopback(ether_type: u16) -> SockAddr {
    const FAMILY: u16 = 17; // AF_PACKET
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: it is one of the `sockaddr_*` types, for which all zeroes are a value.
    let address = unsafe { storage.view_as::<libc::sockaddr_ll>() };
    (address.sll_family, address.sll_protocol, address.sll_ifindex) =
        (FAMILY, ether_type.to_be(), 1);
    let length = storage.size_of();
    // SAFETY: the storage holds an address of the family that it names, and has that length.
    unsafe { SockAddr::new(storage, length) }
}

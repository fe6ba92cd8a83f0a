//! Holding a client's SYN until its server has answered, so that `connect` tells the truth.
//!
//! Our listeners drop every SYN that lacks our mark. A packet socket shows it to us, and we send
//! either a marked copy, which the kernel accepts, or a reset. All later packets are the kernel's.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
};

use etherparse::{NetSlice, PacketBuilder, SlicedPacket, TcpHeader, TransportSlice};
use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use rustix::net::SendFlags;
use socket2::{Domain, Protocol, SockAddr, SockAddrStorage, SockFilter, Socket, Type};
use tokio::net::UdpSocket;

const MARK: u32 = 1;
const TTL: u8 = 64;
/// Room for the largest IP and TCP headers.
const MAX_HEADER_BYTES: usize = 128;
/// Where a TCP header has its flags, and what they are in a first SYN, without those for ECN.
const FLAGS_OFFSET: u32 = 13;
const ONLY_SYN: u32 = 0x02;
const WITHOUT_ECN: u32 = 0x3F;

/// The first packet of a connection.
pub(super) struct Syn {
    pub(super) client: SocketAddr,
    pub(super) destination: SocketAddr,
    header: TcpHeader,
}

impl Syn {
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        let packet = SlicedPacket::from_ip(packet).ok()?;
        let (from, to): (IpAddr, IpAddr) = match packet.net? {
            NetSlice::Ipv4(ip) => (ip.header().source().into(), ip.header().destination().into()),
            NetSlice::Ipv6(ip) => (ip.header().source().into(), ip.header().destination().into()),
            NetSlice::Arp(_) => return None,
        };
        let TransportSlice::Tcp(tcp) = packet.transport? else { return None };
        let (client, destination) = ((from, tcp.source_port()), (to, tcp.destination_port()));
        Some(Self {
            client: client.into(),
            destination: destination.into(),
            header: tcp.to_header(),
        })
    }

    pub(super) fn copy(&self) -> Option<Vec<u8>> {
        packet(self.client, self.destination, self.header.clone())
    }

    pub(super) fn reset(&self) -> Option<Vec<u8>> {
        let mut header = TcpHeader::new(self.destination.port(), self.client.port(), 0, 0);
        (header.rst, header.ack) = (true, true);
        header.acknowledgment_number = self.header.sequence_number.wrapping_add(1);
        packet(self.destination, self.client, header)
    }
}

fn packet(from: SocketAddr, to: SocketAddr, header: TcpHeader) -> Option<Vec<u8>> {
    let builder = match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), TTL),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), TTL),
        _ => return None,
    };
    let mut bytes = Vec::new();
    builder.tcp_header(header).write(&mut bytes, &[]).ok().map(|()| bytes)
}

/// The sockets that see and answer the SYNs of one family.
pub(super) struct Handshakes<Watcher = UdpSocket> {
    /// A packet socket. Tokio reads it as it would any other with datagrams.
    watcher: Watcher,
    sender: Socket,
}

impl Handshakes<OwnedFd> {
    /// Call it inside the sandbox's network namespace.
    pub(super) fn open(loopback: IpAddr) -> io::Result<Self> {
        let (domain, ether_type, header_bytes) = match loopback {
            IpAddr::V4(_) => (Domain::IPV4, etherparse::EtherType::IPV4, 20),
            IpAddr::V6(_) => (Domain::IPV6, etherparse::EtherType::IPV6, 40),
        };
        let watcher = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), None)?;
        watcher.attach_filter(&filter(header_bytes, true))?;
        watcher.bind(&on_loopback(ether_type.0))?;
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

impl Handshakes {
    /// The next SYN anywhere in the sandbox, also to its own servers.
    pub(super) async fn next(&self) -> Option<Syn> {
        let mut packet = [0; MAX_HEADER_BYTES];
        let size = self.watcher.recv(&mut packet).await.ok()?;
        Syn::parse(packet.get(..size)?)
    }

    pub(super) fn let_through(&self, syn: &Syn) {
        self.send(syn.copy(), syn.destination);
    }

    pub(super) fn refuse(&self, syn: &Syn) {
        self.send(syn.reset(), syn.client);
    }

    /// If it is lost, the client sends its SYN again.
    fn send(&self, packet: Option<Vec<u8>>, to: SocketAddr) {
        let to = SocketAddr::new(to.ip(), 0);
        let _ = packet.map(|it| rustix::net::sendto(&self.sender, &it, SendFlags::empty(), &to));
    }
}

/// The loopback address of each family.
pub(super) const LOOPBACKS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Makes a socket that is about to listen accept only the SYNs that we let through.
pub(super) fn hold_syns(listener: &Socket) -> io::Result<()> {
    listener.attach_filter(&filter(0, false))
}

/// Keeps either the unmarked SYNs or all else, of packets whose TCP header starts at `tcp_offset`.
#[expect(clippy::cast_possible_truncation, reason = "the C library's opcodes are 16 bits")]
fn filter(tcp_offset: u32, keeps_syns: bool) -> [SockFilter; 7] {
    let step = |code: u32, skip_if_not, value| SockFilter::new(code as u16, 0, skip_if_not, value);
    let keep = |is_kept| step(BPF_RET | BPF_K, 0, if is_kept { u32::MAX } else { 0 });
    let mark = (libc::SKF_AD_OFF + libc::SKF_AD_MARK).cast_unsigned();
    [
        step(BPF_LD | BPF_B | BPF_ABS, 0, tcp_offset + FLAGS_OFFSET),
        step(libc::BPF_ALU | libc::BPF_AND | BPF_K, 0, WITHOUT_ECN),
        step(BPF_JMP | BPF_JEQ | BPF_K, 3, ONLY_SYN),
        step(BPF_LD | BPF_W | BPF_ABS, 0, mark),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, 0),
        keep(keeps_syns),
        keep(!keeps_syns),
    ]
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

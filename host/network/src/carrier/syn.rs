//! Holding a client's SYN until its server has answered, so that `connect` tells the truth.
//!
//! Our listeners drop every SYN that lacks our mark. A packet socket shows it to us, and we send
//! either a marked copy, which the kernel accepts, or a reset. All later packets are the kernel's.

use std::net::{IpAddr, SocketAddr};

use etherparse::{NetSlice, PacketBuilder, SlicedPacket, TcpHeader, TransportSlice};

use super::inside::Datagrams;

const TTL: u8 = 64;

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

    pub(super) fn let_through(&self, packets: &impl Datagrams) {
        self.copy().inspect(|it| packets.send(it, (self.destination.ip(), 0).into()));
    }

    pub(super) fn refuse(&self, packets: &impl Datagrams) {
        self.reset().inspect(|it| packets.send(it, (self.client.ip(), 0).into()));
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

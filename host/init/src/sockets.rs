//! The sockets that a relay holds in a container for the host, which carries the sandbox's network.
//!
//! Each lasts as long as its channel. The relay passes on what they bring, and parses none of it.

use std::net::{IpAddr, SocketAddr};

use super::codec::{Wire, choice};

choice! {
    /// A filter is a classic BPF program, with one `struct sock_filter` in each number.
    enum Socket {
        /// The init's socket for DNS. It gives `Opened`, and then takes and gives a `Datagram` each.
        0 => Resolver,
        /// Likewise, for IP packets: those on loopback that `filter` keeps, and the host's with `mark`.
        1 => Packets { ipv6: bool, filter: Vec<u64>, mark: u32 },
        /// It gives `Opened`, and then each connection as `Connected`.
        2 => Listener { address: SocketAddr, filter: Vec<u64>, is_transparent: bool },
        /// It gives `Connected`.
        3 => Connection { address: SocketAddr },
        /// It gives the kernel's answer as a `Datagram`, which is empty if there is none.
        4 => Netlink { protocol: i32, requests: Box<[u8]> },
        /// It gives the start of the kernel's table of TCP sockets as a `Datagram`.
        5 => TcpTable { ipv6: bool },
    }
}

choice! {
    /// What crosses the channel of a [`Socket`].
    enum Message {
        0 => Opened { port: u16 },
        /// In place of a socket's first message.
        1 => Failed { reason: String, is_in_use: bool },
        2 => Datagram { bytes: Box<[u8]>, peer: Option<SocketAddr> },
        /// The connection waits for a channel of its own, as long as this one is open.
        3 => Connected { id: u64, remote: SocketAddr, local: SocketAddr },
    }
}

impl Wire for SocketAddr {
    fn put(&self, output: &mut Vec<u8>) {
        let ip: Box<[u8]> = match self.ip() {
            IpAddr::V4(ip) => ip.octets().into(),
            IpAddr::V6(ip) => ip.octets().into(),
        };
        (ip, self.port()).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (ip, port) = <(Box<[u8]>, u16)>::take(input)?;
        let ipv4 = <[u8; 4]>::try_from(&*ip).map(IpAddr::from);
        let ip = ipv4.or_else(|_| <[u8; 16]>::try_from(&*ip).map(IpAddr::from)).ok()?;
        Some(Self::new(ip, port))
    }
}

//! Loopback servers that play hosts on the internet.

use std::net::{IpAddr, SocketAddr};

/// Where each one listens, and the address that it plays.
#[derive(Clone, Debug, Default)]
pub(crate) struct PublicServers(Vec<(SocketAddr, IpAddr)>);

impl PublicServers {
    pub(crate) fn add(&mut self, address: SocketAddr, public_ip: IpAddr) {
        self.0.push((address, public_ip));
    }

    pub(crate) fn loopback_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.0.iter().map(|(address, _)| address.ip())
    }

    /// The local provider's rules that allow those whose public address `is_open`.
    pub(crate) fn rules(&self, is_open: impl Fn(&IpAddr) -> bool) -> impl Iterator<Item = String> {
        self.0.iter().filter(move |(_, ip)| is_open(ip)).map(|(address, _)| address.to_string())
    }
}

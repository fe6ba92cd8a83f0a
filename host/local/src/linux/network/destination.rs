//! Holding a connection to the rules, and making it.

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
};

use hyper::{StatusCode, Uri};
use sandplug_sandbox::{Destination, Network};
use tokio::net::TcpStream;

use super::{
    super::blocking,
    relay::{Refusal, in_time},
    server::Connection,
};

const MAX_ATTEMPTS: usize = 4;

/// Where a client asks to be connected.
pub(super) enum Target {
    Name(String, u16),
    Address(SocketAddr),
}

impl Target {
    /// The host and port of a CONNECT, or of an `http://` URL.
    pub(super) fn of(uri: &Uri, is_tunnel: bool) -> Option<Self> {
        let (host, port) = (uri.host()?, uri.port_u16());
        // `Uri` takes a port that is out of range for none.
        let has_no_port = uri.authority()?.as_str().ends_with(host);
        let port = match uri.scheme_str() {
            None if is_tunnel => port?,
            Some("http") if !is_tunnel => port.or(has_no_port.then_some(80))?,
            _ => return None,
        };
        let written = format!("{host}:{port}");
        written.parse::<Destination>().ok().filter(|_| !host.contains('*'))?;
        Some(match written.parse::<SocketAddr>() {
            Ok(address) => Self::Address(SocketAddr::new(address.ip().to_canonical(), port)),
            Err(_) => Self::Name(host.into(), port),
        })
    }

    /// The addresses to try. A name is looked up once, so those checked are those connected to.
    pub(super) async fn permitted(
        &self,
        rules: &Network,
        connection: &Connection,
    ) -> Result<Vec<SocketAddr>, Refusal> {
        let (name, found) = match self {
            Self::Address(address) => (None, vec![*address]),
            Self::Name(name, port) if rules.permits_name(name, *port) => {
                (Some(name.as_str()), resolve(name, *port, connection).await?)
            }
            Self::Name(name, port) => return Err(forbidden(rules, &format!("{name}:{port}"))),
        };
        let own = own_addresses().map_err(|error| unreachable("the host's interfaces", &error))?;
        // Even with a public address, the host is no part of the internet.
        let is_granted = |address: &SocketAddr| {
            address.to_string().parse().is_ok_and(|exact| rules.allow.contains(&exact))
        };
        let (permitted, refused): (Vec<_>, Vec<_>) = found.into_iter().partition(|address| {
            rules.permits(name, *address)
                && (!own.contains(&address.ip().to_canonical()) || is_granted(address))
        });
        match refused.first() {
            Some(address) if permitted.is_empty() => Err(forbidden(rules, &address.to_string())),
            _ => Ok(permitted),
        }
    }
}

pub(super) async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream, Refusal> {
    let mut error = io::ErrorKind::NotFound.into();
    for address in addresses.iter().take(MAX_ATTEMPTS) {
        match in_time(TcpStream::connect(address)).await {
            Ok(stream) => return Ok(stream),
            Err(failed) => error = failed,
        }
    }
    Err(unreachable("the server", &error))
}

async fn resolve(
    name: &str,
    port: u16,
    connection: &Connection,
) -> Result<Vec<SocketAddr>, Refusal> {
    let (wanted, connection) = ((name.to_owned(), port), connection.clone());
    let lookup = blocking(move || {
        // A lookup cannot be cancelled, so it goes on counting as a connection.
        let _counted = connection;
        Ok(wanted.to_socket_addrs()?.collect())
    });
    in_time(lookup).await.map_err(|error| unreachable(name, &error))
}

fn own_addresses() -> io::Result<Vec<IpAddr>> {
    Ok(if_addrs::get_if_addrs()?.iter().map(if_addrs::Interface::ip).collect())
}

fn forbidden(rules: &Network, wanted: &str) -> Refusal {
    let parsed = wanted.parse::<Destination>().ok();
    let denial = parsed.and_then(|wanted| rules.deny.iter().find(|rule| rule.matches(&wanted)));
    let fix = match denial {
        Some(rule) => format!("the sandbox's network rules deny `{rule}`"),
        None => format!("add `{wanted}` to the sandbox's network rules"),
    };
    Refusal(StatusCode::FORBIDDEN, format!("may not connect to {wanted}; {fix}"))
}

fn unreachable(what: &str, error: &io::Error) -> Refusal {
    Refusal(StatusCode::BAD_GATEWAY, format!("cannot reach {what}: {error}"))
}

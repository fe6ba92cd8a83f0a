//! Where a sandbox may connect to.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use ipnet::IpNet;

use crate::{Failure, Result};

const MAX_RULES: usize = 256;
const MAX_NAME_BYTES: usize = 253;

/// What a sandbox may reach: what `allow` matches and `deny` does not. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Network {
    /// What it may reach. A private or loopback address needs a rule with that `IP:port`.
    pub allow: Vec<Destination>,
    /// The exceptions.
    pub deny: Vec<Destination>,
}

impl Network {
    /// The addresses that only a rule with their own `IP:port` allows.
    pub const PRIVATE: &[IpNet] = &PRIVATE;

    /// Parses both lists, and [checks](Self::check) them.
    pub fn parse<T: AsRef<str>>(allow: &[T], deny: &[T]) -> Result<Self> {
        let parse = |rules: &[T]| -> Result<_> {
            rules.iter().take(MAX_RULES + 1).map(|rule| rule.as_ref().parse()).collect()
        };
        let network = Self { allow: parse(allow)?, deny: parse(deny)? };
        network.check().map(|()| network)
    }

    /// Refuses too many rules, and an allowed private range, which would match nothing.
    pub fn check(&self) -> Result<()> {
        if self.allow.len().max(self.deny.len()) > MAX_RULES {
            return Err(Failure::invalid(
                "network.rule",
                "an allow or deny list can have at most 256 rules",
            ));
        }
        match self.allow.iter().find(|rule| rule.is_private() && rule.exact().is_none()) {
            Some(rule) => Err(unfit(&rule.to_string(), "a private address needs an `IP:port`")),
            None => Ok(()),
        }
    }

    /// Whether it may reach nothing.
    pub fn is_closed(&self) -> bool {
        self.allow.is_empty()
    }

    /// Whether these rules plainly let through all that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        let is_allowed = |rule| self.allow.iter().any(|ours| ours.covers(rule));
        let is_denied_too = |rule| other.deny.iter().any(|theirs| theirs.matches(rule));
        other.is_closed()
            || (other.allow.iter().all(is_allowed) && self.deny.iter().all(is_denied_too))
    }

    /// Whether a name may be reached on any port at all.
    pub fn permits_lookup(&self, name: &str) -> bool {
        let Some(name) = normal_name(name) else { return false };
        self.allow.iter().any(|rule| {
            let wanted = Destination { hosts: Hosts::Name(name.clone()), port: rule.port };
            rule.matches(&wanted) && !self.deny.iter().any(|denial| denial.matches(&wanted))
        })
    }

    /// Whether a name may be reached on a port. Its addresses must then pass [`permits`](Self::permits).
    pub fn permits_name(&self, name: &str, port: u16) -> bool {
        let Some(name) = normal_name(name) else { return false };
        let wanted = Destination { hosts: Hosts::Name(name), port: Some(port) };
        let matched = |rules: &[Destination]| rules.iter().any(|rule| rule.matches(&wanted));
        matched(&self.allow) && !matched(&self.deny)
    }

    /// Whether it may connect to an address, which it gave itself or as `name`.
    pub fn permits(&self, name: Option<&str>, address: SocketAddr) -> bool {
        let hosts = Hosts::Range(address.ip().to_canonical().into());
        let wanted = Destination { hosts, port: Some(address.port()) };
        let granted = || self.allow.iter().any(|rule| rule.covers(&wanted));
        let allowed = match name {
            Some(name) if !self.permits_name(name, address.port()) => false,
            Some(_) => !wanted.is_private() || granted(),
            None => granted(),
        };
        allowed && !self.deny.iter().any(|rule| rule.matches(&wanted))
    }
}

/// The hosts of a [`Destination`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hosts {
    /// `*`.
    Any,
    /// `example.com`, in lower case.
    Name(String),
    /// `*.example.com`: the names under this one, at any depth, and not itself.
    Subdomains(String),
    /// `203.0.113.7` or `203.0.113.0/24`.
    Range(IpNet),
}

/// One rule: `*`, a name, `*.name`, an address or a CIDR range, each with an optional `:port`.
///
/// Before a port, an IPv6 address or range goes in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    hosts: Hosts,
    port: Option<u16>,
}

impl Destination {
    /// Its hosts.
    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    /// Its one port, if it isn't for all.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Whether allowing this allows all of `other`. Only its own `IP:port` allows a private address.
    pub fn covers(&self, other: &Self) -> bool {
        if other.is_private() { self == other } else { self.matches(other) }
    }

    /// Whether denying this denies all of `other`.
    pub fn matches(&self, other: &Self) -> bool {
        let is_under = |name: &str, parent: &str| {
            name.strip_suffix(parent).is_some_and(|labels| labels.ends_with('.'))
        };
        let hosts = match (&self.hosts, &other.hosts) {
            (Hosts::Any, _) => true,
            (Hosts::Range(ours), Hosts::Range(theirs)) => ours.contains(theirs),
            (Hosts::Subdomains(ours), Hosts::Name(name) | Hosts::Subdomains(name))
                if is_under(name, ours) =>
            {
                true
            }
            (ours, theirs) => ours == theirs,
        };
        hosts && (self.port.is_none() || self.port == other.port)
    }

    fn is_private(&self) -> bool {
        matches!(&self.hosts, Hosts::Range(range) if PRIVATE.iter().any(|ours| ours.contains(range)))
    }

    /// Its one address and port, if it has no others.
    pub fn exact(&self) -> Option<SocketAddr> {
        match self.hosts {
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                Some(SocketAddr::new(range.addr(), self.port?))
            }
            _ => None,
        }
    }
}

impl FromStr for Destination {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        let (hosts, port) = match text.rsplit_once(':') {
            _ if text.contains("://") => return Err(unfit(text, "give the host, not a URL")),
            Some((hosts, port)) if !hosts.contains(':') || hosts.ends_with(']') => {
                let port = number(port).filter(|port| *port != 0);
                (hosts, Some(port.ok_or_else(|| unfit(text, "a port must be from 1 to 65535"))?))
            }
            _ => (text, None),
        };
        let address = hosts.strip_prefix('[').and_then(|h| h.strip_suffix(']')).unwrap_or(hosts);
        let hosts = match (normal_range(address), hosts.strip_prefix("*.")) {
            (Some(range), _) => Some(Hosts::Range(range)),
            _ if hosts == "*" => Some(Hosts::Any),
            (_, Some(parent)) => normal_name(parent).map(Hosts::Subdomains),
            (_, None) => normal_name(hosts).map(Hosts::Name),
        };
        let forms = "write `example.com`, `*.example.com`, `203.0.113.0/24`, `IP:port` or `*`";
        Ok(Self { hosts: hosts.ok_or_else(|| unfit(text, forms))?, port })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = match &self.hosts {
            Hosts::Any => "*".into(),
            Hosts::Name(name) => name.clone(),
            Hosts::Subdomains(parent) => format!("*.{parent}"),
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                range.addr().to_string()
            }
            Hosts::Range(range) => range.to_string(),
        };
        match self.port {
            Some(port) if hosts.contains(':') => write!(f, "[{hosts}]:{port}"),
            Some(port) => write!(f, "{hosts}:{port}"),
            None => f.write_str(&hosts),
        }
    }
}

/// Digits only, which `parse` alone does not insist on.
fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// Addresses are judged in their IPv4 form, so a range in the mapped form would match none.
fn normal_range(text: &str) -> Option<IpNet> {
    const MAPPED_PREFIX: u8 = 96;
    let range = match text.split_once('/') {
        Some((address, prefix)) => IpNet::new(address.parse().ok()?, number(prefix)?).ok()?.trunc(),
        None => text.parse::<IpAddr>().ok()?.into(),
    };
    match range.addr().to_canonical() {
        address if address == range.addr() => Some(range),
        mapped => IpNet::new(mapped, range.prefix_len().checked_sub(MAPPED_PREFIX)?).ok(),
    }
}

/// Nothing for what is no host name. Resolvers read one that ends in a number as an address.
fn normal_name(text: &str) -> Option<String> {
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let ends_in_word = name.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_alphabetic());
    (name.len() <= MAX_NAME_BYTES && ends_in_word && name.split('.').all(is_label))
        .then(|| name.to_ascii_lowercase())
}

fn unfit(rule: &str, fix: &str) -> Failure {
    Failure::invalid("network.rule", format!("`{rule:.100}` is not a network rule; {fix}"))
}

/// What is not the public internet, and the IPv6 ranges that can carry an IPv4 address.
const PRIVATE: [IpNet; 19] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    // Azure's host agent, which looks public.
    v4([168, 63, 129, 16], 32),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 168, 0, 0], 16),
    v4([198, 18, 0, 0], 15),
    v4([224, 0, 0, 0], 3),
    v6(0, 0, 64),
    v6(0x64, 0xff9b, 32),
    v6(0x2001, 0, 32),
    v6(0x2002, 0, 16),
    v6(0xfc00, 0, 7),
    v6(0xfe80, 0, 10),
    v6(0xfec0, 0, 10),
    v6(0xff00, 0, 8),
];

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(a, b, c, d)), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0)), prefix)
}

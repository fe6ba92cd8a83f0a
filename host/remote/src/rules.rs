//! Network rules, for platforms that know names and IPv4 ranges but no ports.

use ipnet::{IpNet, Ipv4Net};
use sandplug_sandbox::{Destination, Failure, FailureKind, Hosts, Network, Result, feature};

use crate::Platform;

/// What some rules come to.
pub struct Reach {
    /// Whether they allow `*`.
    pub everything: bool,
    /// The names that they allow.
    pub names: Vec<String>,
    /// The public ranges that they allow, with the exceptions cut out.
    pub allowed: Vec<Ipv4Net>,
    /// The public ranges that they deny.
    pub denied: Vec<Ipv4Net>,
}

impl Reach {
    /// Refuses rules that names and ranges cannot state exactly.
    pub fn of(network: &Network, platform: Platform) -> Result<Self> {
        let mut allow = network.allow.clone();
        allow.retain(|rule| !network.deny.iter().any(|denied| denied.matches(rule)));
        for rule in &allow {
            check_expressible(platform, rule, &network.deny)?;
        }
        // One with a port has been refused if it matters.
        let denied = ranges(network.deny.iter().filter(|rule| rule.port().is_none()));
        let private = private_ranges();
        let allowed = subtract(&ranges(&allow), &[&*denied, &*private].concat());
        let everything = allow.iter().any(|rule| *rule.hosts() == Hosts::Any);
        allow.retain(|rule| matches!(rule.hosts(), Hosts::Name(_) | Hosts::Subdomains(_)));
        Ok(Self { everything, names: texts(&allow), allowed, denied: subtract(&denied, &private) })
    }
}

/// Refuses an allowed rule that the platform cannot state, alone or with its exceptions.
fn check_expressible(
    platform: Platform,
    rule: &Destination,
    exceptions: &[Destination],
) -> Result<()> {
    let refuse = |reason: String| {
        Err(Failure::new(FailureKind::Unsupported, feature::SANDBOX_NETWORK, reason))
    };
    if rule.port().is_some() {
        return refuse(format!(
            "{platform} cannot limit `{rule}` to its port; allow the whole host"
        ));
    }
    if matches!(rule.hosts(), Hosts::Range(IpNet::V6(_))) {
        return refuse(format!("{platform} cannot allow `{rule}`; it has no rules for IPv6"));
    }
    match exceptions.iter().find(|exception| !can_except(rule, exception)) {
        Some(exception) => refuse(format!(
            "{platform} cannot deny `{exception}` while it allows `{rule}`; list only the \
             destinations to allow"
        )),
        None => Ok(()),
    }
}

/// Whether `exception`, which doesn't cover `rule`, takes nothing from it or only whole addresses.
fn can_except(rule: &Destination, exception: &Destination) -> bool {
    let has_port = exception.port().is_some();
    match (rule.hosts(), exception.hosts()) {
        _ if is_private(exception) => true,
        (Hosts::Any, Hosts::Range(_)) => !has_port,
        (Hosts::Range(allowed), Hosts::Range(denied)) => {
            !(has_port && (allowed.contains(denied) || denied.contains(allowed)))
        }
        // A name can resolve to any address, and the platform lets whichever is allowed win.
        (Hosts::Range(_), _) | (_, Hosts::Any | Hosts::Range(_)) => false,
        (_, Hosts::Subdomains(_)) if has_port => false,
        _ => !rule.matches(exception),
    }
}

/// Whether it is a range of private addresses.
pub fn is_private(rule: &Destination) -> bool {
    matches!(rule.hosts(), Hosts::Range(range) if Network::PRIVATE.iter().any(|it| it.contains(range)))
}

/// The private ranges of IPv4.
pub fn private_ranges() -> Vec<Ipv4Net> {
    Network::PRIVATE.iter().filter_map(ipv4).collect()
}

/// The IPv4 ranges among some rules, joined where they touch.
pub fn ranges<'a>(rules: impl IntoIterator<Item = &'a Destination>) -> Vec<Ipv4Net> {
    let ranges = rules.into_iter().filter_map(|rule| match rule.hosts() {
        Hosts::Range(range) => ipv4(range),
        _ => None,
    });
    Ipv4Net::aggregate(&ranges.collect())
}

fn ipv4(range: &IpNet) -> Option<Ipv4Net> {
    match range {
        IpNet::V4(range) => Some(*range),
        IpNet::V6(_) => None,
    }
}

/// What is left of `ranges` outside `holes`. A range with a hole in it is halved.
pub fn subtract(ranges: &[Ipv4Net], holes: &[Ipv4Net]) -> Vec<Ipv4Net> {
    let mut left = Vec::new();
    for range in ranges.iter().filter(|range| !holes.iter().any(|hole| hole.contains(*range))) {
        let inside: Vec<_> = holes.iter().filter(|hole| range.contains(*hole)).copied().collect();
        match range.subnets(range.prefix_len() + 1) {
            Ok(halves) if !inside.is_empty() => {
                left.extend(subtract(&halves.collect::<Vec<_>>(), &inside));
            }
            _ => left.push(*range),
        }
    }
    left
}

/// Each as text.
pub fn texts(rules: &[impl ToString]) -> Vec<String> {
    rules.iter().map(ToString::to_string).collect()
}

/// Parses each.
pub fn parse(rules: &[String]) -> Result<Vec<Destination>> {
    rules.iter().map(|rule| rule.parse()).collect()
}

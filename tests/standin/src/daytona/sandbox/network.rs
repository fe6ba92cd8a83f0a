//! A sandbox's network policy: a list of what is allowed, in IPv4.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use sandplug_sandbox::Network;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::daytona::{Platform, Refusal, wire::Outcome};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::daytona) struct Rules {
    block_all: Option<bool>,
    #[serde(default)]
    allow_cidrs: Vec<String>,
    allow_domains: Option<Vec<String>>,
    outbound_proxy: Option<Value>,
}

impl Rules {
    /// None if they are open.
    pub(in crate::daytona) fn checked(self) -> Outcome<Option<Self>> {
        if self.allow_domains.is_some() && self.block_all == Some(false) {
            let code = "NETWORK_POLICY_DOMAINS_REQUIRE_BLOCK_ALL";
            return Err(Refusal::new(400, code, "allow_domains implies block_all"));
        }
        if !self.allow_cidrs.is_empty() && !self.blocks() {
            return Err(Refusal::bad("allow_cidrs has no effect without block_all"));
        }
        if self.ranges().count() < self.allow_cidrs.len() {
            return Err(Refusal::bad("allow_cidrs takes aligned IPv4 ranges"));
        }
        if self
            .allow_domains
            .iter()
            .flatten()
            .any(|name| !name.trim_start_matches("*.").contains('.'))
        {
            return Err(Refusal::bad("a domain needs at least two labels"));
        }
        Ok((self.blocks() || self.outbound_proxy.is_some()).then_some(self))
    }

    pub(in crate::daytona) fn view(&self) -> Value {
        json!({
            "version": if self.outbound_proxy.is_some() { 3 } else { 2 },
            "block_all": self.blocks(),
            "allow_cidrs": self.allow_cidrs,
            "allow_domains": self.allow_domains,
            "outbound_proxy": self.outbound_proxy,
        })
    }

    fn blocks(&self) -> bool {
        self.block_all == Some(true) || self.allow_domains.is_some()
    }

    fn ranges(&self) -> impl Iterator<Item = Ipv4Net> {
        let parse =
            |text: &String| text.parse().or_else(|_| text.parse::<Ipv4Addr>().map(Into::into));
        self.allow_cidrs.iter().flat_map(parse).filter(|range: &Ipv4Net| *range == range.trunc())
    }
}

/// The local provider's rules, which open only the servers that tests have named.
pub(super) fn local(rules: Option<&Rules>, platform: &Platform) -> Outcome<Network> {
    let is_open = |ip: &IpAddr| match (rules.filter(|rules| rules.blocks()), ip) {
        (None, _) => true,
        (Some(rules), IpAddr::V4(ip)) => rules.ranges().any(|range| range.contains(ip)),
        (Some(_), IpAddr::V6(_)) => false,
    };
    let allowed: Vec<_> = platform.settings.public_servers.rules(is_open).collect();
    Network::parse(&allowed, &[]).map_err(Refusal::internal)
}

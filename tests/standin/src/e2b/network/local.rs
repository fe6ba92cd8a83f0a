//! E2B's egress rules, in which allow wins, as the local provider's, in which deny does.

use std::net::IpAddr;

use ipnet::IpNet;
use sandplug_sandbox::Network as LocalRules;

use super::{EVERYWHERE, Network, range};
use crate::{e2b::Refusal, machine::PublicServers};

/// E2B learns the domain of a connection only from HTTP's `Host` and from TLS.
const NAMED_PORTS: [u16; 2] = [80, 443];

impl Network {
    pub(in crate::e2b) fn local_rules(
        &self,
        public_servers: &PublicServers,
    ) -> Result<LocalRules, Refusal> {
        let ranges = |entries: &[String]| entries.iter().filter_map(|it| range(it)).collect();
        let allowed: Vec<_> = ranges(self.egress.allowed());
        let denied: Vec<_> = match self.allow_internet_access {
            Some(false) => ranges(&[EVERYWHERE.into()]),
            _ => ranges(self.egress.denied()),
        };
        let is_everywhere = |range: &IpNet| range.to_string() == EVERYWHERE;

        let (mut allow, mut deny) = (Vec::new(), Vec::new());
        if denied.iter().any(is_everywhere) && !allowed.iter().any(is_everywhere) {
            let domains = self.egress.allowed().iter().filter(|entry| range(entry).is_none());
            allow.extend(domains.flat_map(|it| NAMED_PORTS.map(|port| format!("{it}:{port}"))));
            allow.extend(allowed.iter().map(IpNet::to_string));
            // A private range, or a domain that is none, matches nothing on E2B either.
            allow.retain(|rule| LocalRules::parse(&[rule], &[]).is_ok());
        } else {
            allow.push("*".into());
            // Their loopback addresses are not the ones that the rules speak of.
            let servers = public_servers.loopback_ips().map(IpNet::from);
            let spared: Vec<_> = allowed.iter().copied().chain(servers).collect();
            let closed = denied.iter().flat_map(|range| subtract(*range, &spared));
            deny.extend(closed.map(|range| range.to_string()));
        }

        let holds = |ranges: &[IpNet], ip: &IpAddr| ranges.iter().any(|range| range.contains(ip));
        allow.extend(public_servers.rules(|ip| holds(&allowed, ip) || !holds(&denied, ip)));
        LocalRules::parse(&allow, &deny).map_err(|failure| {
            Refusal::new(501, format!("the stand-in cannot enforce these rules: {failure}"))
        })
    }
}

/// The blocks of `range` that lie outside all `holes`.
fn subtract(range: IpNet, holes: &[IpNet]) -> Vec<IpNet> {
    if holes.iter().any(|hole| hole.contains(&range)) {
        Vec::new()
    } else if holes.iter().any(|hole| range.contains(hole)) {
        let halves = range.subnets(range.prefix_len() + 1).into_iter().flatten();
        halves.flat_map(|half| subtract(half, holes)).collect()
    } else {
        vec![range]
    }
}

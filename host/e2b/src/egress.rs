//! Network rules, in E2B's terms and back.
//!
//! E2B permits what `allowOut` matches, then refuses what `denyOut` matches, and permits the
//! rest. It denies only addresses, knows no ports, and carries only IPv4.

use ipnet::{IpNet, Ipv4Net};
use reqwest::Method;
use sandplug_sandbox::{
    Destination, Egress, Failure, FailureKind, Hosts, Network, Result, async_trait, feature,
};
use serde_json::json;

use crate::{E2bSandbox, http::malformed};

const EVERYTHING: &str = "0.0.0.0/0";

#[async_trait]
impl Egress for E2bSandbox {
    async fn rules(&self) -> Result<Network> {
        let record = self.envd.look().await?.record;
        let network = record.network.unwrap_or_default();
        let mut rules = Rules {
            allow: network.allow_out.unwrap_or_default(),
            deny: network.deny_out.unwrap_or_default(),
        };
        if record.allow_internet_access == Some(false) {
            rules.deny.push(EVERYTHING.into());
        }
        rules.into_network().map_err(|_| malformed("a network rule of another form"))
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        rules.check()?;
        let rules = Rules::new(rules)?;
        let body = json!({
            "allow_internet_access": !rules.is_closed(),
            "allowOut": rules.allow,
            "denyOut": rules.deny,
        });
        self.change(Method::PUT, "network", &body).await
    }
}

/// E2B's two lists.
pub(crate) struct Rules {
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
}

impl Rules {
    pub(crate) fn new(network: &Network) -> Result<Self> {
        let mut allow = network.allow.clone();
        allow.retain(|rule| !network.deny.iter().any(|denied| denied.matches(rule)));
        for rule in &allow {
            check_expressible(rule, &network.deny)?;
        }
        // One with a port has been refused if it matters.
        let denied = ranges(network.deny.iter().filter(|rule| rule.port().is_none()));
        let private = private_ranges();

        if allow.iter().any(|rule| *rule.hosts() == Hosts::Any) {
            // E2B refuses a range that starts at 0.0.0.0, which leads nowhere in any case.
            let sayable = private.iter().filter(|range| !range.addr().is_unspecified());
            let deny = [subtract(&denied, &private), sayable.copied().collect()].concat();
            return Ok(Self { allow: Vec::new(), deny: texts(&deny) });
        }
        let mut listed = texts(&subtract(&ranges(&allow), &[denied, private].concat()));
        allow.retain(|rule| !matches!(rule.hosts(), Hosts::Range(_)));
        listed.extend(texts(&allow));
        Ok(Self { allow: listed, deny: vec![EVERYTHING.into()] })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.allow.is_empty() && self.deny == [EVERYTHING]
    }

    fn into_network(self) -> Result<Network> {
        let (mut allow, mut network) = (parse(&self.allow)?, Network::default());
        if self.deny.iter().any(|rule| rule == EVERYTHING) {
            allow.retain(|rule| !is_private(rule));
            network.allow = allow;
        } else {
            let moot = [ranges(&allow), private_ranges()].concat();
            network.allow = vec!["*".parse()?];
            network.deny = parse(&texts(&subtract(&ranges(&parse(&self.deny)?), &moot)))?;
        }
        Ok(network)
    }
}

/// Refuses an allowed rule that E2B cannot state, alone or with its exceptions.
fn check_expressible(rule: &Destination, exceptions: &[Destination]) -> Result<()> {
    let refuse = |reason: String| {
        Err(Failure::new(FailureKind::Unsupported, feature::SANDBOX_NETWORK, reason))
    };
    if rule.port().is_some() {
        return refuse(format!("E2B cannot limit `{rule}` to its port; allow the whole host"));
    }
    if matches!(rule.hosts(), Hosts::Range(IpNet::V6(_))) {
        return refuse(format!("E2B cannot allow `{rule}`; it has no rules for IPv6"));
    }
    match exceptions.iter().find(|exception| !can_except(rule, exception)) {
        Some(exception) => refuse(format!(
            "E2B cannot except `{exception}` from `{rule}`; list only what is to be allowed"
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
        // A name can resolve to any address, and E2B lets whichever is allowed win.
        (Hosts::Range(_), _) | (_, Hosts::Any | Hosts::Range(_)) => false,
        (_, Hosts::Subdomains(_)) if has_port => false,
        _ => !rule.matches(exception),
    }
}

fn is_private(rule: &Destination) -> bool {
    matches!(rule.hosts(), Hosts::Range(range) if Network::PRIVATE.iter().any(|it| it.contains(range)))
}

fn private_ranges() -> Vec<Ipv4Net> {
    Network::PRIVATE.iter().filter_map(ipv4).collect()
}

fn ranges<'a>(rules: impl IntoIterator<Item = &'a Destination>) -> Vec<Ipv4Net> {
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
fn subtract(ranges: &[Ipv4Net], holes: &[Ipv4Net]) -> Vec<Ipv4Net> {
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

fn texts(rules: &[impl ToString]) -> Vec<String> {
    rules.iter().map(ToString::to_string).collect()
}

fn parse(rules: &[String]) -> Result<Vec<Destination>> {
    rules.iter().map(|rule| rule.parse()).collect()
}

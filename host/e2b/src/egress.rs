//! Network rules, in E2B's terms and back.
//!
//! E2B permits what `allowOut` matches, then refuses what `denyOut` matches, and permits the
//! rest. It denies only addresses, knows no ports, and carries only IPv4.

use reqwest::Method;
use sandplug_remote::rules::{Reach, is_private, parse, private_ranges, ranges, subtract, texts};
use sandplug_sandbox::{Egress, Failure, FailureKind, Network, Result, async_trait};
use serde_json::{Value, json};

use crate::{
    E2bSandbox,
    http::{E2B, malformed, without_nulls},
};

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
        rules.into_network().map_err(|_| malformed("a network rule in an unexpected format"))
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        rules.check()?;
        let rules = Rules::new(rules)?;
        // An update clears what it leaves out.
        let others = self.envd.look().await?.record.network.unwrap_or_default();
        let has_hidden_parts = |proxy: &Value| {
            proxy.get("username").is_some_and(|it| !it.is_null())
                || proxy.pointer("/tls/enabled") == Some(&Value::Bool(true))
        };
        if others.egress_proxy.as_ref().is_some_and(has_hidden_parts) {
            let message = "changing the network rules would remove the proxy's password or \
                certificate, because E2B never returns them; create a new sandbox with \
                the new rules";
            return Err(Failure::new(FailureKind::Unsupported, "network.proxy", message));
        }
        let body = json!({
            "allow_internet_access": !rules.is_closed(),
            "allowOut": rules.allow,
            "denyOut": rules.deny,
            "rules": others.rules,
            "dnsServers": others.dns_servers,
            "egressProxy": others.egress_proxy,
        });
        self.change(Method::PUT, "network", &without_nulls(body)).await
    }
}

/// E2B's two lists.
pub(crate) struct Rules {
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
}

impl Rules {
    pub(crate) fn new(network: &Network) -> Result<Self> {
        let Reach { everything, names, allowed, mut denied } = Reach::of(network, E2B)?;
        if everything {
            // E2B refuses a range that starts at 0.0.0.0, which leads nowhere in any case.
            denied.extend(private_ranges().iter().filter(|range| !range.addr().is_unspecified()));
            return Ok(Self { allow: Vec::new(), deny: texts(&denied) });
        }
        Ok(Self { allow: [texts(&allowed), names].concat(), deny: vec![EVERYTHING.into()] })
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

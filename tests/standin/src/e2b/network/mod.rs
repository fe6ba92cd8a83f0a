//! A sandbox's network settings, and E2B's checks on them.

mod local;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Platform, Refusal, envd::Feature, without};

pub(super) const ENVD_PORT: u16 = 49983;
const EVERYWHERE: &str = "0.0.0.0/0";

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Network {
    #[serde(flatten)]
    pub(super) egress: Egress,
    #[serde(flatten)]
    ingress: Ingress,
    /// Requests and answers have it beside the rest, not inside.
    #[serde(skip)]
    pub(super) allow_internet_access: Option<bool>,
}

/// What an update replaces.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Egress {
    allow_out: Option<Vec<String>>,
    deny_out: Option<Vec<String>>,
    dns_servers: Option<Vec<Ipv4Addr>>,
    rules: Option<BTreeMap<String, Vec<Rule>>>,
    #[serde(rename = "egressProxy")]
    proxy: Option<Proxy>,
}

/// What only a create sets.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Ingress {
    allow_public_traffic: Option<bool>,
    expose_localhost_ports: Option<bool>,
    mask_request_host: Option<String>,
    https_ports: Option<Vec<u16>>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Rule {
    #[serde(skip_serializing_if = "Option::is_none")]
    transform: Option<Transform>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Transform {
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

/// Its password is never given back.
#[derive(Clone, Deserialize, Serialize)]
struct Proxy {
    address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    username: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<Value>,
}

impl Network {
    /// Whether its ports need the traffic token.
    pub(super) fn is_private(&self) -> bool {
        self.ingress.allow_public_traffic == Some(false)
    }

    /// The `Host` that its servers see, if that was chosen.
    pub(super) fn masked_host(&self, port: u16) -> Option<String> {
        Some(self.ingress.mask_request_host.as_ref()?.replace("${PORT}", &port.to_string()))
    }

    /// Null if nothing is set.
    pub(super) fn view(&self) -> Value {
        let view = without(serde_json::json!(self), Value::is_null);
        if view.as_object().is_some_and(serde_json::Map::is_empty) { Value::Null } else { view }
    }

    /// Also puts the hosts of its rules in lower case.
    pub(super) fn checked(mut self, platform: &Platform) -> Result<Self, Refusal> {
        self.ingress.check().and(self.egress.check()).map_err(|it| Refusal::new(400, it))?;
        if let Some(rules) = self.egress.rules.as_mut().filter(|rules| !rules.is_empty()) {
            platform.require(Feature::NetworkRules, "network rules")?;
            *rules = rules.iter().map(|(host, it)| (host.to_lowercase(), it.clone())).collect();
        }
        Ok(self)
    }
}

impl Ingress {
    fn check(&self) -> Result<(), String> {
        if self.mask_request_host.as_ref().is_some_and(|host| !host.is_ascii()) {
            return Err("mask request host is not ASCII".into());
        }
        match self.https_ports.iter().flatten().find(|port| [0, ENVD_PORT].contains(port)) {
            Some(port) => Err(format!("port {port} cannot be an HTTPS port")),
            None => Ok(()),
        }
    }
}

impl Egress {
    fn allowed(&self) -> &[String] {
        self.allow_out.as_deref().unwrap_or_default()
    }

    fn denied(&self) -> &[String] {
        self.deny_out.as_deref().unwrap_or_default()
    }

    fn check(&self) -> Result<(), String> {
        if let Some(entry) = self.denied().iter().find(|entry| range(entry).is_none()) {
            return Err(format!("invalid denied CIDR {entry}"));
        }
        let has_domains = self.allowed().iter().any(|entry| range(entry).is_none());
        if has_domains && !self.denied().iter().any(|entry| entry == EVERYWHERE) {
            return Err(format!("domains in allowOut need {EVERYWHERE} in denyOut"));
        }
        let has_port = |proxy: &Proxy| {
            proxy.address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        if !self.proxy.iter().all(has_port) {
            return Err("the egress proxy's address must be host:port".into());
        }
        self.rules.iter().try_for_each(check_rules)
    }
}

fn check_rules(rules: &BTreeMap<String, Vec<Rule>>) -> Result<(), String> {
    let at_most = |most: usize, count: usize, what: &str| {
        if count > most { Err(format!("network rules take at most {most} {what}")) } else { Ok(()) }
    };
    at_most(10, rules.len(), "domains")?;
    let mut seen = BTreeSet::new();
    for (host, rules) in rules {
        at_most(128, host.len(), "characters in a domain")?;
        if !is_domain(host.strip_prefix("*.").unwrap_or(host)) {
            return Err(format!("Rule domain \"{host}\" is not a valid domain name"));
        }
        if !seen.insert(host.to_lowercase()) {
            return Err(format!("Rule domain \"{host}\" is repeated"));
        }
        at_most(1, rules.len(), "rule for a domain")?;
        for Transform { headers } in rules.iter().flat_map(|rule| &rule.transform) {
            at_most(20, headers.len(), "headers")?;
            for (name, value) in headers {
                at_most(64, name.len(), "characters in a header's name")?;
                at_most(2048, value.len(), "characters in a header's value")?;
            }
        }
    }
    Ok(())
}

fn is_domain(text: &str) -> bool {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    text.split('.').all(|label| !label.is_empty() && label.bytes().all(is_fit))
}

/// An address or a CIDR block. E2B takes any other entry for a domain.
fn range(entry: &str) -> Option<IpNet> {
    entry.parse().ok().or_else(|| entry.parse::<IpAddr>().ok().map(IpNet::from))
}

//! What a create asks for.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{TEMPLATE_ALIAS, TEMPLATE_ID, checked_lifetime, invalid};
use crate::e2b::Refusal;

const EVERYWHERE: &str = "0.0.0.0/0";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::e2b) struct Settings {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<i32>,
    #[serde(default = "default_cpus")]
    pub(super) cpu_count: u32,
    #[serde(rename = "memoryMB", default = "default_memory")]
    pub(super) memory_mb: u32,
    #[serde(default)]
    pub(super) metadata: BTreeMap<String, String>,
    #[serde(default)]
    pub(in crate::e2b) env_vars: BTreeMap<String, String>,
    #[serde(rename = "allow_internet_access")]
    pub(super) allow_internet_access: Option<bool>,
    pub(super) network: Option<Value>,
    pub(super) paused_retention_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Egress {
    allow_out: Vec<String>,
    deny_out: Vec<String>,
}

fn default_cpus() -> u32 {
    2
}

fn default_memory() -> u32 {
    512
}

impl Settings {
    pub(super) fn parse(body: &Value) -> Result<Self, Refusal> {
        let settings = Self::deserialize(body).map_err(invalid)?;
        let name = settings.template.strip_suffix(":default").unwrap_or(&settings.template);
        if ![TEMPLATE_ALIAS, TEMPLATE_ID].contains(&name) {
            return Err(Refusal::new(404, format!("template '{name}' not found")));
        }
        checked_lifetime(settings.timeout)?;
        if !(1..=8).contains(&settings.cpu_count) {
            return Err(Refusal::new(400, "CPU count must be from 1 to 8"));
        }
        if !(128..=8192).contains(&settings.memory_mb) {
            return Err(Refusal::new(400, "Memory must be from 128 to 8192 MiB"));
        }
        if let Some(network) = &settings.network {
            Egress::deserialize(network).map_err(invalid)?.check()?;
        }
        for pointer in ["/autoPause", "/autoResume/enabled", "/mcp", "/iam", "/volumeMounts/0"] {
            if body.pointer(pointer).is_some_and(|value| !value.is_null() && value != false) {
                return Err(Refusal::new(501, format!("the stand-in does not serve {pointer}")));
            }
        }
        Ok(settings)
    }

    pub(in crate::e2b) fn lifetime(&self) -> Duration {
        checked_lifetime(self.timeout).unwrap_or_default()
    }

    /// Whether its ports need the traffic token.
    pub(in crate::e2b) fn is_private(&self) -> bool {
        let public = self.network.as_ref().and_then(|network| network.get("allowPublicTraffic"));
        public.is_some_and(|public| public == false)
    }
}

impl Egress {
    fn check(&self) -> Result<(), Refusal> {
        if let Some(entry) = self.deny_out.iter().find(|entry| !is_address_range(entry)) {
            return Err(Refusal::new(400, format!("invalid denied CIDR {entry}")));
        }
        let has_domains = !self.allow_out.iter().all(|entry| is_address_range(entry));
        if has_domains && !self.deny_out.iter().any(|entry| entry == EVERYWHERE) {
            let message = format!("domains in allowOut need {EVERYWHERE} in denyOut");
            return Err(Refusal::new(400, message));
        }
        Ok(())
    }
}

fn is_address_range(text: &str) -> bool {
    let (address, bits) = text.split_once('/').unwrap_or((text, "0"));
    let widest = |address: IpAddr| if address.is_ipv4() { 32 } else { 128 };
    matches!((address.parse(), bits.parse::<u8>()), (Ok(address), Ok(bits)) if bits <= widest(address))
}

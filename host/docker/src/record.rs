//! What a sandbox was given. A container is ours only if it has one of these.

use std::collections::BTreeMap;

use sandplug_init::{codec, life::Life};
use sandplug_sandbox::{Destination, Home, Labels, Network, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::{images::Image, store::Store};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The address of its engine. Another engine's lack of it does not mean that it has gone.
    pub(crate) engine: String,
    pub(crate) created_at_millis: u64,
    pub(crate) template: String,
    pub(crate) image: Image,
    pub(crate) labels: Labels,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
    pub(crate) public_ports: bool,
    pub(crate) port_token: String,
    pub(crate) is_gvisor: bool,
    pub(crate) cpus: Option<u32>,
    pub(crate) memory_mib: Option<u32>,
    /// The engine's name for each volume, and its path in the sandbox.
    pub(crate) volumes: Vec<(String, String)>,
    /// As a host last saw it. While the init runs, its timers may have changed it since.
    #[serde(serialize_with = "write_life", deserialize_with = "read_life")]
    pub(crate) life: Life,
}

impl Record {
    pub(crate) fn store(home: &Home) -> Store<Self> {
        Store::new(home, "sandboxes")
    }

    pub(crate) fn set_network(&mut self, network: &Network) {
        let as_text = |rules: &[Destination]| rules.iter().map(ToString::to_string).collect();
        (self.allow, self.deny) = (as_text(&network.allow), as_text(&network.deny));
    }

    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        self.memory_mib.map(|mib| u64::from(mib) << 20)
    }
}

fn write_life<S: Serializer>(life: &Life, to: S) -> Result<S::Ok, S::Error> {
    hex::encode(codec::to_stored(life)).serialize(to)
}

fn read_life<'a, D: Deserializer<'a>>(from: D) -> Result<Life, D::Error> {
    let bytes = hex::decode(String::deserialize(from)?).map_err(D::Error::custom)?;
    codec::from_stored(&bytes).map_err(D::Error::custom)
}

//! What a sandbox was given, in a file of its state folder that any process can read and replace.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use sandplug_sandbox::{Destination, Network, Result, SandboxSpec};

use super::{
    codec::{self, Wire, record},
    store::random,
};

const FILE: &str = "record";
const DRAFT: &str = "record.new";

record! {
    #[derive(Clone)]
    struct Record {
        allow: Vec<String>,
        deny: Vec<String>,
        public_ports: bool,
        port_token: String,
    }
}

impl Record {
    pub(super) fn new(spec: &SandboxSpec) -> io::Result<Self> {
        Ok(Self {
            allow: as_text(&spec.network.allow),
            deny: as_text(&spec.network.deny),
            public_ports: spec.public_ports,
            port_token: format!("{:016x}{:016x}", random()?, random()?),
        })
    }

    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        codec::from_stored(&fs::read(folder.join(FILE))?)
    }

    /// Readers see the old record or the new one, also after a crash. Writers must take turns.
    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        let draft = folder.join(DRAFT);
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&codec::to_stored(self))?;
        fs::rename(draft, folder.join(FILE))
    }

    pub(super) fn network(&self) -> Result<Network> {
        Network::parse(&self.allow, &self.deny)
    }

    pub(super) fn set_network(&mut self, network: &Network) {
        (self.allow, self.deny) = (as_text(&network.allow), as_text(&network.deny));
    }
}

fn as_text(rules: &[Destination]) -> Vec<String> {
    rules.iter().map(ToString::to_string).collect()
}

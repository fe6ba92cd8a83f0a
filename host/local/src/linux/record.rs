//! What a sandbox was given, in a file of its state folder that any process can read and replace.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::Path,
};

use sandplug_sandbox::{Destination, Network, SandboxSpec};

use super::{
    codec::{self, Wire, record},
    durability::{is_durable, sync},
    launch::as_bytes,
    life::now,
    store::{StateFolder, random},
};
use crate::provider::Settings;

const FILE: &str = "record";
const DRAFT: &str = "record.new";

record! {
    #[derive(Clone)]
    struct Record {
        created_at_millis: u64,
        labels: Vec<(String, String)>,
        env: Vec<(String, String)>,
        allow: Vec<String>,
        deny: Vec<String>,
        public_ports: bool,
        port_token: String,
        cpus: Option<u32>,
        /// These two are its creator's settings, whichever process resumes it.
        max_processes: u32,
        read_only: Vec<Box<[u8]>>,
        /// The ids of the layers that it shares with others, topmost first.
        layers: Vec<String>,
        /// The id of each volume, and its path in the sandbox.
        volumes: Vec<(String, String)>,
        template: String,
    }
}

impl Record {
    pub(super) fn new(settings: &Settings, spec: &SandboxSpec, cpus: Option<u32>) -> Self {
        Self {
            created_at_millis: 0,
            labels: spec.labels.clone().into_iter().collect(),
            env: spec.env.clone().into_iter().collect(),
            allow: as_text(&spec.network.allow),
            deny: as_text(&spec.network.deny),
            public_ports: spec.public_ports,
            port_token: String::new(),
            cpus,
            max_processes: settings.max_processes,
            read_only: settings.read_only.iter().map(|folder| as_bytes(folder)).collect(),
            layers: Vec::new(),
            volumes: Vec::new(),
            template: spec.template.clone(),
        }
    }

    /// Makes it the record of a sandbox that is being created now.
    pub(super) fn stamp(&mut self) -> io::Result<()> {
        self.created_at_millis = now();
        self.port_token = format!("{:016x}{:016x}", random()?, random()?);
        Ok(())
    }

    pub(super) fn read_only_folders(&self) -> impl Iterator<Item = &Path> {
        self.read_only.iter().map(|folder| Path::new(OsStr::from_bytes(folder)))
    }

    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        codec::from_stored(&fs::read(folder.join(FILE))?)
    }

    /// Readers see the old record or the new one, also after a crash. Writers must take turns.
    pub(super) fn write(&self, slot: &StateFolder) -> io::Result<()> {
        let draft = slot.path.join(DRAFT);
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&codec::to_stored(self))?;
        let save = |path: &Path| if is_durable(slot) { sync(path) } else { Ok(()) };
        save(&draft)?;
        fs::rename(draft, slot.path.join(FILE))?;
        save(&slot.path)
    }

    pub(super) fn set_network(&mut self, network: &Network) {
        (self.allow, self.deny) = (as_text(&network.allow), as_text(&network.deny));
    }
}

fn as_text(rules: &[Destination]) -> Vec<String> {
    rules.iter().map(ToString::to_string).collect()
}

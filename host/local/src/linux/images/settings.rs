//! What an image asks of its sandboxes, in a file of its last layer and of each of them.

use std::{collections::BTreeMap, fs, io, path::Path};

use sandplug_sandbox::unless_missing;
use serde::{Deserialize, Serialize};

use crate::platform::{ids::host_ids, protocol::HostIds};

const FILE: &str = "image.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(in crate::platform) struct ImageSettings {
    version: u32,
    pub(in crate::platform) env: BTreeMap<String, String>,
    /// The first host uid and gid of its other users, which own its files. None if it has one uid.
    pub(in crate::platform) others: Option<(u32, u32)>,
}

impl ImageSettings {
    pub(super) fn new(env: BTreeMap<String, String>, others: Option<(u32, u32)>) -> Self {
        Self { version: VERSION, env, others }
    }

    /// None for a sandbox or a layer that has no image.
    pub(in crate::platform) fn read(folder: &Path) -> io::Result<Option<Self>> {
        let Some(text) = unless_missing(fs::read(folder.join(FILE)))? else { return Ok(None) };
        let settings: Self = serde_json::from_slice(&text)?;
        (settings.version == VERSION)
            .then_some(Some(settings))
            .ok_or(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(FILE), serde_json::to_vec(self)?)
    }

    pub(in crate::platform) fn is_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// By a link, whose content is on the disk already.
    pub(in crate::platform) fn pass_on(layer: &Path, sandbox: &Path) -> io::Result<()> {
        fs::hard_link(layer.join(FILE), sandbox.join(FILE))
    }

    /// Those of the sandbox in `folder`.
    pub(in crate::platform) fn ids_in(folder: &Path) -> io::Result<HostIds> {
        Ok(host_ids(Self::read(folder)?.and_then(|settings| settings.others)))
    }
}

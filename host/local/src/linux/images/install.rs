//! Turns an image into layers like those of snapshots, each on the one before. It blocks.
//!
//! A layer's name is a digest of all that lies under it, so images share what they have in common.

use std::{
    io::{self, BufWriter},
    process::Stdio,
    thread,
};

use sandplug_oci::{Image, Layer};
use sandplug_sandbox::{Failure, FailureKind, Result, check_env};
use sha2::{Digest, Sha256};

use super::{
    ImageSettings, LAYER_PREFIX,
    entries::{self, Room},
    index::{Entry, Index},
};
use crate::{
    platform::{
        catalog::{Catalog, LockedItem},
        durability::sync_disk,
        ids::{self, host_ids},
        launch::as_bytes,
        program,
        protocol::{HostIds, Reply, Stack, Task},
        socket::Received,
        state_failure,
    },
    provider::Settings,
};

/// Changes with how layers are unpacked and adapted.
const FORMAT: u32 = 1;
const PIPE_BYTES: usize = 256 << 10;

struct Installer<'a> {
    image: &'a Image,
    index: &'a Index,
    catalog: Catalog,
    ids: HostIds,
    chain: Sha256,
    /// The layers so far, lowest first.
    names: Vec<String>,
    /// Their ids, topmost first.
    below: Vec<String>,
}

/// The caller holds the lock for adding.
pub(super) fn install(
    settings: &Settings,
    index: &Index,
    image: &Image,
    name: String,
    log: &dyn Fn(String),
) -> Result<Entry> {
    check_env(&image.env).map_err(|failure| image.invalid(failure.message()))?;
    let ids = host_ids(ids::range());
    let chain = Sha256::new_with_prefix(format!("{FORMAT} {:?} {:?}", ids.user, ids.others));
    let (catalog, names, below) = (Catalog::snapshots(&settings.home), Vec::new(), Vec::new());
    let mut installer = Installer { image, index, catalog, ids, chain, names, below };
    let mut room = Room { most: settings.max_image_size, used: 0 };
    for (number, layer) in (1..).zip(&image.layers) {
        let place = format!("layer {number} of {}", image.layers.len());
        installer.add(&layer.diff_id, |installer, draft| {
            log(format!("{name}: unpacking {place} ({} MB)", layer.bytes.div_ceil(1_000_000)));
            installer.unpack(layer, &place, draft, &mut room)
        })?;
    }
    installer.add(&image.id, Installer::adapt)?;
    let bytes = image.layers.iter().fold(0, |sum: u64, layer| sum.saturating_add(layer.bytes));
    let entry = Entry::new(name, image.id.clone(), bytes, installer.names);
    index.put(&entry).map(|()| entry).map_err(|error| on_disk(&error))
}

impl Installer<'_> {
    /// Puts a layer on top, which `fill` makes unless it exists.
    fn add(
        &mut self,
        digest: &str,
        fill: impl FnOnce(&Self, &LockedItem) -> Result<()>,
    ) -> Result<()> {
        self.chain.update(digest);
        let name = format!("{LAYER_PREFIX}{:.48}", hex::encode(self.chain.clone().finalize()));
        let _turn = self.index.lock_layer(&name).map_err(|error| on_disk(&error))?;
        let id = match self.catalog.id_of(&name).map_err(|error| on_disk(&error))? {
            Some(id) => id,
            None => self.make(&name, fill)?,
        };
        self.names.push(name);
        self.below.insert(0, id);
        Ok(())
    }

    fn make(
        &self,
        name: &str,
        fill: impl FnOnce(&Self, &LockedItem) -> Result<()>,
    ) -> Result<String> {
        let draft =
            self.catalog.draft(name, self.below.clone()).map_err(|error| on_disk(&error))?;
        let publish = || {
            // It is on the disk before it has a name, so that it is never found damaged.
            sync_disk(&draft.slot.path)?;
            let stored = self.catalog.publish(&draft)?;
            self.catalog.sync_names().map(|()| stored.id)
        };
        let made = fill(self, &draft).and_then(|()| publish().map_err(|error| on_disk(&error)));
        // What this leaves, the next sweep removes.
        let _ = self.catalog.release(draft);
        made
    }

    fn unpack(
        &self,
        layer: &Layer,
        place: &str,
        draft: &LockedItem,
        room: &mut Room,
    ) -> Result<()> {
        let tar = self.image.read_layer(layer)?;
        let (reader, writer) = io::pipe().map_err(|error| on_disk(&error))?;
        let (catalog, ids, below) = (&self.catalog, self.ids, &self.below);
        let (sent, written) = thread::scope(|scope| {
            let writing = scope.spawn(move || {
                let task = Task::Unpack { order: stack(catalog, ids, below)? };
                program::run(&task, &draft.slot.path, draft.lock.try_clone()?, reader.into())
            });
            let sent = entries::send(tar, room, BufWriter::with_capacity(PIPE_BYTES, writer));
            (sent, writing.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
        });
        match sent {
            // If the writer has given up, it says why.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(self.image.invalid(format!("{place}: {error}")))
            }
            sent => self.outcome(written, place).and_then(|()| sent.map_err(|it| on_disk(&it))),
        }
    }

    fn adapt(&self, draft: &LockedItem) -> Result<()> {
        let adapt = || {
            ImageSettings::new(self.image.env.clone(), self.ids.others).write(&draft.slot.path)?;
            let task = Task::Adapt { order: stack(&self.catalog, self.ids, &self.below)? };
            program::run(&task, &draft.slot.path, draft.lock.try_clone()?, Stdio::null())
        };
        self.outcome(adapt(), "on top of its layers")
    }

    fn outcome(&self, received: io::Result<Received>, place: &str) -> Result<()> {
        let Reply::Failed { step, errno } = received.map_err(|error| on_disk(&error))?.0 else {
            return Ok(());
        };
        let error = io::Error::from_raw_os_error(errno);
        match errno {
            libc::ENOSPC | libc::EDQUOT => Err(on_disk(&error)),
            // Only a step that concerns a file of the image quotes a name.
            _ if step.contains('`') => {
                Err(self.image.invalid(format!("{place}: cannot {step}: {error}")))
            }
            _ => Err(crate::platform::launch::Refusal { step, error }.into()),
        }
    }
}

fn stack(catalog: &Catalog, ids: HostIds, below: &[String]) -> io::Result<Stack> {
    let below = below.iter().map(|id| Ok(as_bytes(&catalog.slot(id)?.path)));
    Ok(Stack { ids, below: below.collect::<io::Result<_>>()? })
}

pub(super) fn on_disk(error: &io::Error) -> Failure {
    if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
        let message = "the disk has no room for the image; free some space, for example with `sandplug image prune`";
        return Failure::new(FailureKind::Limit, "image.disk-full", message);
    }
    state_failure(error)
}

//! Starts a sandbox's init: the first, or the next after a stop.

use std::{
    fmt,
    fs::{self, File},
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    thread,
};

use sandplug_sandbox::{Failure, FailureKind, Placeholder, Result, Sandbox, unless_missing};

use super::{
    base::{Base, SYSTEM_FOLDERS},
    caps::SizeCaps,
    catalog::{Catalog, LockedItem, record_use},
    diagnosis::kernel_is_recent,
    durability::{is_durable, make_durable, sync_disk, sync_life},
    erase::erase_path,
    ids::{host_id, host_ids},
    images::ImageSettings,
    life::Life,
    link::Link,
    liveness::{self, Stopped},
    processors, program,
    protocol::{COPY_FILES, Launch, MOUNT_VOLUME, Reply, SOCKET, Task, WORKS},
    record::Record,
    sandbox::LocalSandbox,
    snapshots,
    store::{StateFolder, Store},
    sweep_if_due,
};
use crate::provider::Settings;

const USE_STATE: &str = "use its state folder";
const START_INIT: &str = "start the init";

/// A step of starting a sandbox that failed.
pub(super) struct Refusal {
    /// Worded to follow "cannot".
    pub(super) step: String,
    pub(super) error: io::Error,
}

impl Refusal {
    fn new(step: &str, error: io::Error) -> Self {
        Self { step: step.into(), error }
    }

    pub(super) fn at(step: &str) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::new(step, error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {:.128}: {}", self.step, self.error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        if refusal.step == MOUNT_VOLUME {
            let fix = "its path must lead to a folder that can be made, outside /proc and /dev";
            return Self::invalid("volume.mount", format!("the sandbox {refusal}; {fix}"));
        }
        if refusal.step == COPY_FILES {
            return snapshots::copy_failure(&refusal.error);
        }
        let message = format!("a local sandbox {refusal}; run `sandplug doctor` for the fix");
        Self::new(FailureKind::Unavailable, "local.unavailable", message)
    }
}

/// What a new sandbox is made from.
pub(super) struct Plan {
    /// It may be another sandbox's: what is particular to one is filled in.
    pub(super) record: Record,
    pub(super) caps: SizeCaps,
    pub(super) life: Life,
    pub(super) durable: bool,
    pub(super) snapshot: Option<Arc<LockedItem>>,
    /// Each with its path in the sandbox.
    pub(super) volumes: Vec<(LockedItem, String)>,
}

/// A new sandbox, which is destroyed if its creator has stopped waiting for it.
pub(super) struct Unclaimed {
    sandbox: LocalSandbox,
    /// The init's pidfd, until the sandbox is claimed.
    init: Option<OwnedFd>,
}

impl Unclaimed {
    pub(super) async fn connect(self, placeholders: &[Placeholder]) -> Result<Self> {
        if !placeholders.is_empty() {
            self.sandbox.network.remember(placeholders);
        }
        match self.sandbox.network.sandbox_runs().await {
            Ok(()) => Ok(self),
            Err(failure) => self.claim().destroy().await.and(Err(failure)),
        }
    }

    pub(super) fn claim(mut self) -> LocalSandbox {
        self.init = None;
        self.sandbox.clone()
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        let Some(init) = &self.init else { return };
        // At once, in case this process is ending. With an empty lock file, a sweep tidies up.
        let slot = Arc::clone(&self.sandbox.link.slot);
        let _ = liveness::kill(init).and_then(|()| slot.open_lock()?.set_len(0));
        let _ = thread::Builder::new().spawn(move || liveness::destroy(&slot));
    }
}

pub(super) async fn create(settings: &Arc<Settings>, plan: Plan) -> Result<Unclaimed, Refusal> {
    let settings = Arc::clone(settings);
    let creating = tokio::task::spawn_blocking(move || {
        if !kernel_is_recent() {
            let step = "run on a kernel before 5.14";
            return Err(Refusal::new(step, io::ErrorKind::Unsupported.into()));
        }
        sweep_if_due(&settings).map_err(Refusal::at(USE_STATE))?;
        let store = Store::sandboxes(&settings.home);
        let (slot, lock) = store.reserve().map_err(Refusal::at(USE_STATE))?;
        let life = plan.life.clone();
        let started = prepare(&settings, &slot, &lock, plan)
            .and_then(|record| start(&settings, &slot, record, life, lock));
        let init = started.inspect_err(|_| drop(slot.remove()))?;
        let sandbox = LocalSandbox::new(settings, Link::new(slot));
        let unclaimed = Unclaimed { sandbox, init: Some(init) };
        sync_life(&unclaimed.sandbox.link.slot).map_err(Refusal::at(USE_STATE))?;
        Ok(unclaimed)
    });
    creating.await.map_err(|error| Refusal::new(START_INIT, error.into()))?
}

/// Blocks. If it fails, the sandbox stays stopped. Having rested, it is durable from now on.
pub(super) fn restart(
    settings: &Settings,
    slot: &StateFolder,
    stopped: Stopped,
) -> Result<(), Refusal> {
    let Stopped { life, lock, turn: _turn } = stopped;
    let clear = || {
        // Only sweeps can have it, each for a moment.
        lock.lock()?;
        unless_missing(fs::remove_file(slot.path.join(SOCKET)))?;
        WORKS.iter().try_for_each(|work| erase_path(&slot.path.join(work)))?;
        if !is_durable(slot) {
            make_durable(slot).and_then(|()| sync_disk(&slot.path))?;
        }
        Record::read(&slot.path)
    };
    let record = clear().map_err(Refusal::at(USE_STATE))?;
    start(settings, slot, record, life, lock).map(drop)
}

/// Gives a new sandbox its snapshot's files and its record, and makes it a user of its volumes.
fn prepare(
    settings: &Settings,
    slot: &StateFolder,
    lock: &File,
    plan: Plan,
) -> Result<Record, Refusal> {
    let Plan { mut record, caps, durable, snapshot, volumes, .. } = plan;
    let catalog = Catalog::snapshots(&settings.home);
    let layers = snapshot.as_ref().map(|it| snapshots::restore(&catalog, it, slot, lock));
    record.layers = layers.transpose().map_err(Refusal::at(COPY_FILES))?.unwrap_or_default();
    record.volumes = volumes.iter().map(|(it, path)| (it.tag.id.clone(), path.clone())).collect();
    let mut write = || {
        volumes.iter().try_for_each(|(volume, _)| record_use(&volume.slot, slot))?;
        if durable {
            make_durable(slot)?;
        }
        caps.write(slot)?;
        if durable && snapshot.is_some() {
            sync_disk(&slot.path)?;
        }
        record.stamp().and_then(|()| record.write(slot))
    };
    write().map_err(Refusal::at(USE_STATE)).map(|()| record)
}

/// Returns the init's pidfd.
fn start(
    settings: &Settings,
    slot: &StateFolder,
    record: Record,
    life: Life,
    lock: File,
) -> Result<OwnedFd, Refusal> {
    check_hidden(slot, &record).map_err(Refusal::at("hide its state folder"))?;
    let image = ImageSettings::read(&slot.path).map_err(Refusal::at(USE_STATE))?;
    let base = image.is_none().then(|| Base::obtain(&settings.home, host_id())).transpose();
    let (base, ids) =
        (base.map_err(Refusal::at(USE_STATE))?, host_ids(image.and_then(|it| it.others)));
    let processors = processors::choose(record.cpus).map_err(Refusal::at("choose processors"))?;
    let folder = |catalog: Catalog, id: &str| {
        catalog.slot(id).map(|item| as_bytes(&item.path)).map_err(Refusal::at(USE_STATE))
    };
    let layers = record.layers.iter().map(|id| folder(Catalog::snapshots(&settings.home), id));
    let volumes = record.volumes.into_iter();
    let volumes = volumes.map(|(id, at)| Ok((folder(Catalog::volumes(&settings.home), &id)?, at)));
    let unmerged = SYSTEM_FOLDERS
        .iter()
        .map(Path::new)
        .filter(|f| base.is_some() && f.is_dir() && !f.is_symlink());
    let launch = Launch {
        ids,
        base: base.as_ref().map(|base| as_bytes(&base.path)),
        layers: layers.collect::<Result<_, _>>()?,
        read_only: unmerged.map(as_bytes).chain(record.read_only).collect(),
        volumes: volumes.collect::<Result<_, _>>()?,
        processors,
        max_processes: record.max_processes,
        caps: SizeCaps::read(slot)
            .and_then(|it| it.prepare(slot))
            .map_err(Refusal::at(USE_STATE))?,
        durable: is_durable(slot),
    };
    let base_lock = base.map_or_else(Stdio::null, |base| base.lock.into());
    let outcome = program::run(&Task::Launch { launch, life }, &slot.path, lock, base_lock);
    match outcome.map_err(Refusal::at(START_INIT))? {
        (Reply::Done, Some(pidfd)) => Ok(pidfd),
        (Reply::Failed { step, errno }, _) => {
            Err(Refusal { step, error: io::Error::from_raw_os_error(errno) })
        }
        _ => Err(Refusal::new(START_INIT, io::ErrorKind::InvalidData.into())),
    }
}

/// A sandbox that saw the state folder could read the others' files, and command their inits.
fn check_hidden(slot: &StateFolder, record: &Record) -> io::Result<()> {
    let state = slot.path.canonicalize()?;
    let shown = record.read_only_folders().filter_map(|folder| folder.canonicalize().ok());
    if shown.chain([PathBuf::from("/usr")]).any(|folder| state.starts_with(folder)) {
        return Err(io::Error::other("SANDPLUG_HOME lies in /usr or in a read-only folder"));
    }
    Ok(())
}

pub(super) fn as_bytes(path: &Path) -> Box<[u8]> {
    path.as_os_str().as_bytes().into()
}

//! Starts a sandbox's init. Everything here blocks.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::chown, net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
    thread,
    time::Duration,
};

use rustix::{
    fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create},
    io::Errno,
    process::{getegid, geteuid},
    thread::{CpuSet, sched_getaffinity},
};
use sandplug_sandbox::{Failure, FailureKind, Result, SandboxSpec, feature};

use super::{
    base::{Base, SYSTEM_FOLDERS},
    codec,
    diagnosis::kernel_is_recent,
    erase::path_of,
    link::{self, Link},
    protocol::{Description, Launch, Reply},
    record::Record,
    sandbox::{LocalSandbox, millis_from_now},
    seccomp,
    store::{self, Slot, Store},
};
use crate::provider::Settings;

const INIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/init"));

/// The host uid and gid of root's sandboxes: above the ranges of users and of containers.
const UNUSED_HOST_ID: u32 = 2_100_000_000;

/// A step of starting a sandbox that failed.
pub(super) struct Refusal {
    /// Worded to follow "cannot".
    pub(super) step: String,
    pub(super) error: io::Error,
}

impl Refusal {
    pub(super) fn new(step: &str, error: io::Error) -> Self {
        Self { step: step.into(), error }
    }

    fn at(step: &str) -> impl FnOnce(io::Error) -> Self {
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
        let message = format!("a local sandbox {refusal}; run `sandplug doctor` for the fix");
        Self::new(FailureKind::Unavailable, "local.unavailable", message)
    }
}

/// A new sandbox, which is destroyed if its creator has stopped waiting for it.
pub(super) struct Unclaimed {
    sandbox: LocalSandbox,
    claimed: bool,
}

impl Unclaimed {
    pub(super) fn claim(mut self) -> LocalSandbox {
        self.claimed = true;
        self.sandbox.clone()
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if !self.claimed {
            // Killed at once, in case this process is ending. Then the next sweep tidies up.
            let sandbox = self.sandbox.clone();
            let _ = sandbox.link.kill();
            let _ = thread::Builder::new().spawn(move || sandbox.end());
        }
    }
}

/// The processors for a new sandbox, or none for all.
pub(super) fn choose_processors(spec: &SandboxSpec) -> Result<Vec<u32>> {
    let Some(wanted) = spec.size.cpus.or(spec.max_size.cpus) else { return Ok(Vec::new()) };
    let refused = |error| Refusal::new("choose processors", error);
    let allowed = sched_getaffinity(None).map_err(|errno| refused(errno.into()))?;
    let mut processors: Vec<u32> = (0..)
        .zip(0..CpuSet::MAX_CPU)
        .filter(|&(_, at)| allowed.is_set(at))
        .map(|(n, _)| n)
        .collect();
    if spec.size.cpus.is_some_and(|cpus| cpus > allowed.count()) {
        let advice = format!("this machine has only {} processors to give", allowed.count());
        return Err(Failure::unsupported(feature::SANDBOX_CPUS, advice));
    }
    // Otherwise every small sandbox would share the first processor.
    let first = store::random().map_err(refused)? % u64::from(allowed.count().max(1));
    processors.rotate_left(usize::try_from(first).unwrap_or_default());
    processors.truncate(wanted as usize);
    Ok(processors)
}

pub(super) fn launch(
    settings: &Settings,
    spec: &SandboxSpec,
    processors: Vec<u32>,
) -> Result<Unclaimed, Refusal> {
    if !kernel_is_recent() {
        return Err(Refusal::new("run on a kernel before 5.14", io::ErrorKind::Unsupported.into()));
    }
    let host_id = geteuid().is_root().then_some(UNUSED_HOST_ID);
    let store = Store::of(&settings.home);
    store.sweep().map_err(Refusal::at("use its state folder"))?;
    let base =
        Base::obtain(&settings.home, host_id).map_err(Refusal::at("use its cache folder"))?;

    let unmerged = SYSTEM_FOLDERS.iter().map(Path::new).filter(|f| f.is_dir() && !f.is_symlink());
    let read_only = unmerged.chain(settings.read_only.iter().map(PathBuf::as_path));
    let launch = Launch {
        description: Description {
            labels: spec.labels.clone().into_iter().collect(),
            env: spec.env.clone().into_iter().collect(),
            cpus: u32::try_from(processors.len()).ok().filter(|&count| count > 0),
            created_at_millis: millis_from_now(Duration::ZERO),
            expires_at_millis: millis_from_now(spec.lifetime),
        },
        host_id,
        layers: base.path.as_os_str().as_bytes().into(),
        read_only: read_only.map(|path| path.as_os_str().as_bytes().into()).collect(),
        filter: seccomp::filter(!processors.is_empty()),
        processors,
        max_processes: settings.max_processes,
    };

    let (slot, lock) = store.reserve().map_err(Refusal::at("use its state folder"))?;
    let started = check_hidden(&store, settings)
        .map_err(Refusal::at("hide its state folder"))
        .and_then(|()| start(&slot, spec, &launch, lock, base.lock));
    match started {
        Ok(link) => {
            let sandbox = LocalSandbox::new(slot, link, launch.description.env);
            Ok(Unclaimed { sandbox, claimed: false })
        }
        Err(refusal) => {
            let _ = slot.remove();
            Err(refusal)
        }
    }
}

/// A sandbox that saw the state folder could read the others' files, and command their inits.
fn check_hidden(store: &Store, settings: &Settings) -> io::Result<()> {
    let state = store.path.canonicalize()?;
    let shown = settings.read_only.iter().filter_map(|folder| folder.canonicalize().ok());
    if shown.chain(["/usr".into()]).any(|folder| state.starts_with(folder)) {
        return Err(io::Error::other("SANDPLUG_HOME lies in /usr or in a read-only folder"));
    }
    Ok(())
}

fn start(
    slot: &Slot,
    spec: &SandboxSpec,
    launch: &Launch,
    lock: File,
    base_lock: File,
) -> Result<Link, Refusal> {
    let group = launch.host_id.unwrap_or_else(|| getegid().as_raw());
    let folder = fs::create_dir(&slot.path)
        .and_then(|()| chown(&slot.path, launch.host_id, Some(group)))
        .and_then(|()| Record::new(spec)?.write(&slot.path))
        .and_then(|()| slot.open())
        .map_err(Refusal::at("use its state folder"))?;
    match run_init(slot, launch, lock, base_lock).map_err(Refusal::at("start the init"))? {
        (Reply::Done, Some(pidfd)) => Ok(Link::new(&slot.id, folder, pidfd)),
        (Reply::Failed { step, errno }, _) => {
            Err(Refusal { step, error: io::Error::from_raw_os_error(errno) })
        }
        _ => Err(Refusal::new("start the init", io::ErrorKind::InvalidData.into())),
    }
}

fn run_init(
    slot: &Slot,
    launch: &Launch,
    lock: File,
    base_lock: File,
) -> io::Result<(Reply, Option<OwnedFd>)> {
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(link::PATIENCE))?;
    // No code of ours runs between fork and exec, so this is safe in a threaded process.
    let mut launcher = Command::new(path_of(executable()?))
        .arg0("sandplug-init")
        .arg(&slot.id)
        .env_clear()
        .current_dir(&slot.path)
        .stdin(OwnedFd::from(theirs))
        .stdout(lock)
        .stderr(base_lock)
        .spawn()?;
    let sent = ours.write_all(&codec::encode(launch));
    let ended = ours.shutdown(Shutdown::Write);
    // It exits once it has forked the init. A host that reaps all its children may get there first.
    let _ = launcher.wait();
    sent.and(ended)?;

    let mut frame = vec![0; codec::HEADER_BYTES];
    let (count, pidfd) = link::receive_with_descriptor(&ours, &mut frame)?;
    frame.truncate(count);
    let missing = codec::frame_size(&frame)? - count;
    ours.take(missing as u64).read_to_end(&mut frame)?;
    Ok((codec::decode(&frame)?, pidfd))
}

/// The init, in memory and sealed, so that no sandbox can change it for the next.
fn executable() -> io::Result<&'static File> {
    static EXECUTABLE: OnceLock<File> = OnceLock::new();
    if let Some(file) = EXECUTABLE.get() {
        return Ok(file);
    }
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(match memfd_create("sandplug-init", flags | MemfdFlags::EXEC) {
        // Before Linux 6.3 there is no such flag, and no need for it.
        Err(Errno::INVAL) => memfd_create("sandplug-init", flags)?,
        other => other?,
    });
    file.write_all(INIT)?;
    let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
    fcntl_add_seals(&file, seals)?;
    Ok(EXECUTABLE.get_or_init(|| file))
}

//! The init as the first process of a container, which the engine has already isolated.
//!
//! It keeps capabilities that commands lack, which is also what keeps root in the sandbox from
//! tracing it or opening its descriptors.

mod network;
pub(crate) mod relay;
mod stream;
mod users;

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::{
        fs::{MetadataExt, chown},
        net::UnixListener,
    },
    path::Path,
    process::exit,
    time::Duration,
};

pub(crate) use self::users::find_user;
use crate::{
    adapt,
    caps::{CapWatcher, Cgroup},
    codec,
    container_launch::{BAD_VOLUME, ContainerLaunch, EXITS, LAUNCH_FILE, PROGRAM_FILE},
    ids::Users,
    isolate::{self, SandboxHandles, Step},
    life::now,
    protocol::{Caps, Reply, USER_ID},
    readiness::Readiness,
    resolver::Resolver,
    server::Server,
    spawn::OomScore,
    supervisor::Supervisor,
    sys::{
        abi::{POLLIN, umask},
        files,
    },
};

/// The only path to the init's socket: the init's stdin refers to its file, which has no name.
const SOCKET: &str = "/proc/1/fd/0";
/// How long a failure waits for a host to hear it.
const REPORT_TIME: Duration = Duration::from_secs(30);

/// Serves the sandbox until it stops or ends, and exits with the code for that.
pub(crate) fn run() -> io::Result<()> {
    umask(0o022);
    let launch: ContainerLaunch = codec::decode(&fs::read(LAUNCH_FILE)?)?;
    fs::remove_file(LAUNCH_FILE)?;
    if !launch.keeps_program {
        fs::remove_file(PROGRAM_FILE)?;
    }
    // At once, since a volume over `/proc` could pass one of its own programs off as the relay.
    if !launch.volumes.iter().all(|path| may_hold_volume(path.as_ref())) {
        exit(BAD_VOLUME.into());
    }
    let listener = listen()?;
    let handles = match set_up(&launch, listener.try_clone()?) {
        Ok(handles) => handles,
        Err(refusal) => return report(&listener, &refusal),
    };

    let ContainerLaunch { mut life, sent_at, is_first_start, .. } = launch;
    for time in life.too_old_at.iter_mut().filter(|_| is_first_start).chain([&mut life.timeout_at])
    {
        *time = now().saturating_add(time.saturating_sub(sent_at));
    }
    let supervisor = Supervisor::new(life, None)?;
    // Only the engine's seccomp filter applies. Ours would take `CAP_SYS_ADMIN`, or break `sudo`.
    let life = Server::new(supervisor, Vec::new(), handles)?.run()?;
    let cause = life.events.last().map(|event| event.cause);
    let found = EXITS.iter().find(|it| (it.1, Some(it.2)) == (life.phase, cause));
    exit(found.unwrap_or(&EXITS[0]).0.into())
}

fn may_hold_volume(path: &Path) -> bool {
    let is_kernels = |real: &Path| ["/proc", "/sys", "/dev"].iter().any(|it| real.starts_with(it));
    fs::canonicalize(path).is_ok_and(|real| real.parent().is_some() && !is_kernels(&real))
}

fn listen() -> io::Result<UnixListener> {
    let path = "/dev/sandplug";
    let listener = UnixListener::bind(path)?;
    let [stdout, stderr] = [1, 2].map(|_| File::options().write(true).open("/dev/null"));
    let socket_file = files::find(path)?;
    fs::remove_file(path)?;
    files::set_stdio(&[socket_file, stdout?, stderr?]).map(|()| listener)
}

fn set_up(launch: &ContainerLaunch, listener: UnixListener) -> Result<SandboxHandles, Reply> {
    adapt::container(launch.needs_user)?;
    if launch.is_first_start {
        let given = launch.volumes.iter().try_for_each(|path| give_volume(path.as_ref()));
        given.step("give a volume to `user`")?;
    }
    isolate::set_limits(None).step("set the limits")?;
    let caps = Caps { memory_bytes: launch.memory_bytes, disk_bytes: None, cgroup: None };
    Ok(SandboxHandles {
        listener,
        resolver: Resolver::bind().step("create the resolver's socket")?,
        users: Users::Container,
        caps: CapWatcher::new(&caps, Cgroup::of_container(), Vec::new(), Vec::new()),
        oom_score: OomScore::open().step("set the limits")?,
    })
}

/// The engine makes a new volume, and the folders on the way to it, root's.
fn give_volume(path: &Path) -> io::Result<()> {
    let is_new = fs::read_dir(path)?.next().is_none();
    let in_home = path.ancestors().skip(1).filter(|folder| folder.starts_with("/home/user"));
    for folder in in_home.chain(is_new.then_some(path)) {
        if fs::metadata(folder)?.uid() == 0 {
            chown(folder, Some(USER_ID), Some(USER_ID))?;
        }
    }
    Ok(())
}

/// Answers the first request with `refusal`, and stays until the host has read it.
fn report(listener: &UnixListener, refusal: &Reply) -> io::Result<()> {
    let mut readiness = Readiness::default();
    readiness.want([listener], POLLIN);
    if readiness.wait(REPORT_TIME)?.has(listener) {
        let (mut host, _) = listener.accept()?;
        host.write_all(&codec::encode(refusal))?;
        host.set_read_timeout(Some(REPORT_TIME))?;
        io::copy(&mut host, &mut io::sink())?;
    }
    Err(io::ErrorKind::Other.into())
}

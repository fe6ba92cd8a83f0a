//! Leaves the host for a new set of namespaces, in the order that keeps it safe.

use std::{ffi::c_int, fs, io, os::unix::net::UnixListener};

use crate::{
    caps::{CapWatcher, Cgroup},
    ids::{Mapper, Users},
    mounts::HostFolders,
    protocol::{HostIds, Launch, Reply, SOCKET},
    resolver::Resolver,
    spawn::OomScore,
    sys::{
        abi::{
            CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER,
            CLONE_NEWUTS, EINVAL, RLIMIT_CORE, RLIMIT_NOFILE, RLIMIT_NPROC, umask,
        },
        privileges, process, sockets,
    },
};

const NAMESPACES: c_int = CLONE_NEWCGROUP
    | CLONE_NEWIPC
    | CLONE_NEWNET
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWUSER
    | CLONE_NEWUTS;

const MAP_IDS: &str = "map user ids";

/// What the init takes into the sandbox.
pub(crate) struct SandboxHandles {
    pub(crate) listener: UnixListener,
    pub(crate) resolver: Resolver,
    pub(crate) users: Users,
    pub(crate) caps: CapWatcher,
    pub(crate) oom_score: OomScore,
}

/// Names the step that an error belongs to.
pub(crate) trait Step<T> {
    fn step(self, step: &str) -> Result<T, Reply>;
}

impl<T> Step<T> for io::Result<T> {
    fn step(self, step: &str) -> Result<T, Reply> {
        self.map_err(|error| Reply::Failed {
            step: step.into(),
            errno: error.raw_os_error().unwrap_or(EINVAL),
        })
    }
}

/// Forks. The child is the sandbox's first process; the parent gets nothing, and should exit.
pub(crate) fn enter(launch: &Launch) -> Result<Option<SandboxHandles>, Reply> {
    umask(0o022);
    let cgroup =
        launch.caps.cgroup.as_deref().map(Cgroup::open).transpose().step("open its cgroup")?;
    let folders = leave_host(launch.ids, NAMESPACES, || HostFolders::open(launch))?;
    if process::fork().step("start the init")?.is_some() {
        return Ok(None);
    }

    let listener = UnixListener::bind(SOCKET).step("create the init's socket")?;
    let [written, volumes] = folders.become_root(launch.caps.memory_bytes)?;
    let caps = CapWatcher::new(&launch.caps, cgroup, written, volumes);
    let oom_score = OomScore::open().step("set the limits")?;
    privileges::set_hostname("sandbox").step("set the host name")?;
    sockets::bring_up_loopback().step("bring up the loopback interface")?;
    let resolver = Resolver::bind().step("create the resolver's socket")?;
    if launch.ids.others.is_some() {
        // Root has no power over the network, yet servers in images expect port 80.
        fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").step("open low ports")?;
    }
    set_limits(Some(launch.max_processes)).step("set the limits")?;
    if !launch.processors.is_empty() {
        process::set_affinity(&launch.processors).step("set the limits")?;
    }
    // After the limits: a nested namespace is held to those of its creator.
    let users = Users::create(launch.ids).step("create the user namespace of its commands")?;
    privileges::keep_only_search()
        .and_then(|()| privileges::set_traceable(false))
        .step("drop privileges")?;
    Ok(Some(SandboxHandles { listener, resolver, users, caps, oom_score }))
}

/// Takes the sandbox's ids, with power over their files and nothing else. Ends when the host does.
pub(crate) fn as_copier<T>(
    ids: HostIds,
    open_folders: impl FnOnce() -> Result<T, Reply>,
) -> Result<T, Reply> {
    umask(0o077);
    let folders = leave_host(ids, CLONE_NEWUSER | CLONE_NEWNS, open_folders)?;
    process::hard_limit(process::SELF, RLIMIT_NOFILE)
        .and_then(|most| process::set_limit(RLIMIT_NOFILE, most))
        .and_then(|()| process::end_with_parent())
        .step("set the limits")?;
    Ok(folders)
}

/// Enters new namespaces, and opens the host's folders at the moment when that is allowed.
fn leave_host<T>(
    ids: HostIds,
    namespaces: c_int,
    open_folders: impl FnOnce() -> Result<T, Reply>,
) -> Result<T, Reply> {
    let mapper = Mapper::prepare(ids).step(MAP_IDS)?;
    let Some(id) = ids.user else {
        return create_namespaces(namespaces, mapper).and_then(|()| open_folders());
    };
    // Only root may be able to reach these. But a sandbox with root's uid, even
    // with no capabilities, would own the host's files and its kernel settings.
    let folders = open_folders()?;
    privileges::become_user(id, id, &[]).step("switch to an unused host uid")?;
    create_namespaces(namespaces, mapper).map(|()| folders)
}

fn create_namespaces(namespaces: c_int, mapper: Mapper) -> Result<(), Reply> {
    privileges::unshare(namespaces).step("create namespaces")?;
    // A change of uid leaves the files in /proc/self to root.
    privileges::set_traceable(true).and_then(|()| mapper.finish()).step(MAP_IDS)
}

pub(crate) fn set_limits(max_processes: Option<u32>) -> io::Result<()> {
    // Linux counts processes by user namespace. The extra one is the init.
    let processes = max_processes.map(|most| (RLIMIT_NPROC, u64::from(most) + 1));
    for (resource, ceiling) in
        processes.into_iter().chain([(RLIMIT_NOFILE, 65_536), (RLIMIT_CORE, 0)])
    {
        process::set_limit(resource, process::hard_limit(process::SELF, resource)?.min(ceiling))?;
    }
    Ok(())
}

//! Leaves the host for a new set of namespaces, in the order that keeps it safe.

use std::{
    ffi::c_int,
    fs::{self, File},
    io,
    os::unix::net::UnixListener,
};

use crate::{
    mounts::HostFolders,
    protocol::{Launch, Reply, SOCKET, USER_ID},
    sys::{
        abi::{
            CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER,
            CLONE_NEWUTS, EINVAL, RLIMIT_CORE, RLIMIT_NOFILE, RLIMIT_NPROC, SIGKILL, getegid,
            geteuid, umask,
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

/// What the init takes into the sandbox.
pub(crate) struct SandboxHandles {
    pub(crate) listener: UnixListener,
    /// A user namespace in which the sandbox's one uid reads as 0.
    pub(crate) root_namespace: File,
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
    let folders = leave_host(launch.host_id, NAMESPACES, || HostFolders::open(launch))?;
    if process::fork().step("start the init")?.is_some() {
        return Ok(None);
    }

    let listener = UnixListener::bind(SOCKET).step("create the init's socket")?;
    folders.become_root()?;
    privileges::set_hostname("sandbox").step("set the host name")?;
    sockets::bring_up_loopback().step("bring up the loopback interface")?;
    set_limits(launch).step("set the limits")?;
    // After the limits: a nested namespace is held to those of its creator.
    let root_namespace = create_root_namespace().step("create the user namespace of `root`")?;
    privileges::drop_all()
        .and_then(|()| privileges::set_traceable(false))
        .step("drop privileges")?;
    Ok(Some(SandboxHandles { listener, root_namespace }))
}

/// Takes the sandbox's uid, with power over its files and nothing else. Ends when the host does.
pub(crate) fn as_copier<T>(
    host_id: Option<u32>,
    open_folders: impl FnOnce() -> Result<T, Reply>,
) -> Result<T, Reply> {
    umask(0o077);
    let folders = leave_host(host_id, CLONE_NEWUSER | CLONE_NEWNS, open_folders)?;
    process::hard_limit(process::SELF, RLIMIT_NOFILE)
        .and_then(|most| process::set_limit(RLIMIT_NOFILE, most))
        .and_then(|()| process::end_with_parent())
        .step("set the limits")?;
    Ok(folders)
}

/// Enters new namespaces, and opens the host's folders at the moment when that is allowed.
fn leave_host<T>(
    host_id: Option<u32>,
    namespaces: c_int,
    open_folders: impl FnOnce() -> Result<T, Reply>,
) -> Result<T, Reply> {
    let Some(id) = host_id else {
        return create_namespaces(namespaces).and_then(|()| open_folders());
    };
    // Only root may be able to reach these. But a sandbox with root's uid, even
    // with no capabilities, would own the host's files and its kernel settings.
    let folders = open_folders()?;
    privileges::become_user(id).step("switch to an unused host uid")?;
    create_namespaces(namespaces).map(|()| folders)
}

fn create_namespaces(namespaces: c_int) -> Result<(), Reply> {
    let host_ids = (geteuid(), getegid());
    privileges::unshare(namespaces).step("create namespaces")?;
    // A change of uid leaves the files in /proc/self to root.
    privileges::set_traceable(true)
        .and_then(|()| map_ids("self", USER_ID, host_ids))
        .step("map user ids")
}

/// Made now, because its helper can be traced, and nothing hostile runs yet.
fn create_root_namespace() -> io::Result<File> {
    let helper = process::idle_in_user_namespace()?;
    map_ids(&helper.to_string(), 0, (USER_ID, USER_ID))?;
    let namespace = File::open(format!("/proc/{helper}/ns/user"))?;
    process::kill(helper, SIGKILL);
    process::reap(true);
    Ok(namespace)
}

fn map_ids(process: &str, inside: u32, (uid, gid): (u32, u32)) -> io::Result<()> {
    fs::write(format!("/proc/{process}/setgroups"), "deny")?;
    fs::write(format!("/proc/{process}/uid_map"), format!("{inside} {uid} 1"))?;
    fs::write(format!("/proc/{process}/gid_map"), format!("{inside} {gid} 1"))
}

fn set_limits(launch: &Launch) -> io::Result<()> {
    // Linux counts processes by user namespace. The extra one is the init.
    let processes = u64::from(launch.max_processes) + 1;
    let ceilings = [(RLIMIT_NPROC, processes), (RLIMIT_NOFILE, 65_536), (RLIMIT_CORE, 0)];
    for (resource, ceiling) in ceilings {
        process::set_limit(resource, process::hard_limit(process::SELF, resource)?.min(ceiling))?;
    }
    if launch.processors.is_empty() { Ok(()) } else { process::set_affinity(&launch.processors) }
}

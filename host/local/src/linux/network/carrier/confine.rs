//! The carrier's rights: over the sandbox's network for a moment, and then over next to nothing.

#![expect(unsafe_code, reason = "no crate that we use wraps these two `ioctl`s, or seccomp")]

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
    path::{Path, PathBuf},
    thread,
};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules,
};
use rustix::{
    fs::{Gid, Uid},
    process::{self, DumpableBehavior, Resource, Rlimit},
    thread::{self as current, CapabilitySet, CapabilitySets, LinkNameSpaceType},
};

use crate::platform::{child::in_child, ids::host_id, seccomp};

/// What the C library reads to look a name up.
const READABLE: [&str; 6] = ["/etc", "/usr", "/lib", "/lib64", "/nix/store", "/gnu/store"];

/// Becomes the host user that owns the sandbox, with no capability. The process has one thread.
pub(super) fn leave_root() -> io::Result<()> {
    let most = process::getrlimit(Resource::Nofile).maximum;
    process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    if let Some(id) = host_id() {
        let (uid, gid) = (Uid::from_raw_unchecked(id), Gid::from_raw_unchecked(id));
        current::set_thread_groups(&[])?;
        current::set_thread_res_gid(gid, gid, gid)?;
        current::set_thread_res_uid(uid, uid, uid)?;
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    current::set_capabilities(None, sets)?;
    // Its memory will hold secrets.
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Runs `work` in the network namespace that `socket` was made in, with power over it.
pub(super) fn inside<T: Send>(
    socket: &OwnedFd,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let network = related_namespace(socket, libc::SIOCGSKNS as libc::Ioctl)?;
    let users = related_namespace(&network, libc::NS_GET_USERNS)?;
    let entering = || {
        in_child(|| {
            current::move_into_link_name_space(users.as_fd(), Some(LinkNameSpaceType::User))?;
            current::move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
            work()
        })
    };
    let outcome = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, entering).map(thread::ScopedJoinHandle::join)
    })?;
    outcome.map_err(|_| io::Error::other("its helper has crashed"))?
}

fn related_namespace(of: &OwnedFd, request: libc::Ioctl) -> io::Result<OwnedFd> {
    // SAFETY: both requests take no argument.
    match unsafe { libc::ioctl(of.as_raw_fd(), request) } {
        // SAFETY: both return a new descriptor.
        namespace @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(namespace) }),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Gives up programs and other processes, and all files but the system's where Landlock is on.
pub(super) fn lock_down() -> io::Result<()> {
    current::set_no_new_privs(true)?;
    // It is often a link into a folder where it is replaced now and then.
    let resolv_conf = fs::canonicalize("/etc/resolv.conf").ok();
    let resolvers = resolv_conf.as_deref().and_then(Path::parent).map(Path::to_owned);
    let readable = READABLE.map(PathBuf::from).into_iter().chain(resolvers);
    Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V5))
        .and_then(Ruleset::create)
        .and_then(|rules| {
            rules.add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V5)))
        })
        .and_then(landlock::RulesetCreated::restrict_self)
        .map_err(io::Error::other)?;

    let mut instructions = seccomp::carrier_filter();
    let len = instructions.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: instructions.as_mut_ptr().cast() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the call copies the program, whose length and pointer describe one slice.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

//! File calls as `root`, or as another of an image's users.
//!
//! Their rights exist only in the sandbox's user namespace, so a child makes the call. The
//! sandbox can't see it.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    fs::{Gid, Uid},
    process::{self, Signal},
    thread::{self, LinkNameSpaceType},
};

use super::root::drop_capabilities;
use crate::platform::{child::in_child, protocol::Account};

/// Runs `work` as `account`. The thread takes no signal afterwards, so it must not be reused.
pub(super) fn run_as<T>(
    namespace: &OwnedFd,
    account: &Account,
    work: impl FnOnce() -> T,
) -> io::Result<T> {
    in_child(|| enter(namespace, account).map(|()| work()))
}

fn enter(namespace: &OwnedFd, account: &Account) -> io::Result<()> {
    thread::move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User))?;
    let (uid, gid) = (Uid::from_raw_unchecked(account.uid), Gid::from_raw_unchecked(account.gid));
    let groups: Vec<_> = account.groups.iter().copied().map(Gid::from_raw_unchecked).collect();
    thread::set_thread_groups(&groups)?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    if !uid.is_root() {
        drop_capabilities()?;
    }
    Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
}

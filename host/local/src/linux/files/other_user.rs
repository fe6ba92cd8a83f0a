//! File calls as `root`, or as another of an image's users.
//!
//! Their rights exist only in the sandbox's user namespace, which no thread of a threaded process
//! may enter. So a child process borrows this thread, as in `vfork`: it has the same memory and
//! descriptors, and the thread sleeps until it has ended. The sandbox can't see it.

#![expect(unsafe_code, reason = "no crate wraps a clone that shares memory")]

use std::{
    ffi::{c_int, c_void},
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::null_mut,
};

use rustix::{
    fs::{Gid, Uid},
    process::{self, Signal},
    thread::{self, LinkNameSpaceType},
};

use super::root::drop_capabilities;
use crate::platform::protocol::Account;

/// Far more than the frames between our own and the system call.
const STACK_GAP: usize = 16 << 10;

/// Runs `work` as `account`. The thread takes no signal afterwards, so it must not be reused.
pub(super) fn run_as<T>(
    namespace: &OwnedFd,
    account: &Account,
    work: impl FnOnce() -> T,
) -> io::Result<T> {
    let (mut work, mut outcome) = (Some(work), None);
    in_child(&mut || outcome = work.take().map(|work| enter(namespace, account).map(|()| work())))?;
    outcome.unwrap_or_else(|| Err(io::Error::other("the call was cut short")))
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

#[inline(never)]
fn in_child(mut work: &mut dyn FnMut()) -> io::Result<()> {
    extern "C" fn start(work: *mut c_void) -> c_int {
        // SAFETY: it points to the argument below, whose thread sleeps until this returns.
        let work = unsafe { &mut *work.cast::<&mut dyn FnMut()>() };
        catch_unwind(AssertUnwindSafe(work)).is_err().into()
    }

    let mut all = MaybeUninit::uninit();
    // SAFETY: the first call fills the set that the second reads. The child inherits the mask, so
    // that none of the host's handlers runs there.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), null_mut());
    }
    let argument = (&raw mut work).cast::<c_void>();
    let stack = argument.map_addr(|address| (address - STACK_GAP) & !0xF);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES;
    // SAFETY: the child uses the free part of this thread's stack, and its thread-local values.
    // Nothing else does meanwhile, since `CLONE_VFORK` holds this thread until the child has ended.
    let pid = unsafe { libc::clone(start, stack, flags, argument) };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call takes no pointer but a null one.
    unsafe { libc::waitpid(pid, null_mut(), libc::__WCLONE) };
    Ok(())
}

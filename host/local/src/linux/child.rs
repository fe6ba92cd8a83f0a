//! Working in another user namespace, which no thread of a threaded process may enter.
//!
//! A child process borrows the calling thread, as in `vfork`: it has the same memory and
//! descriptors, and the thread sleeps until it has ended.

#![expect(unsafe_code, reason = "no crate wraps a clone that shares memory")]

use std::{
    ffi::{c_int, c_void},
    io,
    mem::MaybeUninit,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::null_mut,
};

/// Far more than the frames between our own and the system call.
const STACK_GAP: usize = 16 << 10;

/// Runs `work` in such a child. The thread takes no signal afterwards, so it must not be reused.
pub(super) fn in_child<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let (mut work, mut outcome) = (Some(work), None);
    run(&mut || outcome = work.take().map(|work| work()))?;
    outcome.unwrap_or_else(|| {
        Err(io::Error::other("the operation's child process ended before it finished"))
    })
}

#[inline(never)]
fn run(mut work: &mut dyn FnMut()) -> io::Result<()> {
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

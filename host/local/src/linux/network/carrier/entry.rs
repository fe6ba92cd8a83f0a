//! Starting the carrier, which is this very program, run again.
//!
//! It needs crates for TLS, HTTP and DNS, so it can't be a program that `build.rs` compiles, as the
//! init is. Instead, a constructor takes the new process over before its `main`. Where this code is
//! a library that was loaded later, as in Python or Node.js, the new process preloads it.

#![expect(unsafe_code, reason = "constructors, `dladdr` and `fork` have no safe form")]

use std::{
    env,
    ffi::{CStr, OsStr, c_uint, c_void},
    fs::File,
    io,
    mem::MaybeUninit,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, net::UnixListener, process::CommandExt},
    },
    panic::catch_unwind,
    process::{Command, Stdio},
    ptr::with_exposed_provenance,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::platform::store::StateFolder;

/// Set only for a carrier.
const MARKER: &str = "SANDPLUG_RUN_AS_CARRIER";

static HAS_CONSTRUCTOR: AtomicBool = AtomicBool::new(false);

#[used]
// SAFETY: the section holds pointers to functions of this type, which the C library calls.
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = take_over_if_carrier;

/// Starts a carrier in the sandbox's state folder. It takes its orders from `listener`.
pub(in crate::platform::network) fn spawn(
    slot: &StateFolder,
    listener: UnixListener,
) -> io::Result<()> {
    // Otherwise the new process would run the embedder's own `main`.
    if !HAS_CONSTRUCTOR.load(Ordering::Relaxed) {
        return Err(io::Error::other("this program was linked without its constructors"));
    }
    let mut command = Command::new("/proc/self/exe");
    // Should the library fail to load, the program refuses this option, and so does nothing.
    command.arg0("sandplug-carrier").arg(format!("--carry-network-of={}", slot.id));
    command.env_clear().env(MARKER, "1").current_dir(&slot.path);
    command.envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
    if let Some(library) = own_library()? {
        // By a descriptor, since the loader would split a path at a space or a colon.
        command.stdout(library).env("LD_PRELOAD", "/proc/self/fd/1");
    }
    // It exits once it has forked. A host that reaps all its children may get there first.
    match command.spawn()?.wait() {
        Ok(status) if !status.success() => Err(io::Error::other(format!(
            "this program failed to start as the sandbox's network process ({status})"
        ))),
        _ => Ok(()),
    }
}

extern "C" fn take_over_if_carrier() {
    // SAFETY: the call takes a number, and only reads.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if is_setuid || env::var_os(MARKER).is_none() {
        return HAS_CONSTRUCTOR.store(true, Ordering::Relaxed);
    }
    let outcome = catch_unwind(|| if detach()? { super::run() } else { Ok(()) });
    // SAFETY: it ends the process, and runs no destructor of a program that never started.
    unsafe { libc::_exit((!matches!(outcome, Ok(Ok(())))).into()) }
}

/// Sheds the host's descriptors and session, and forks. Returns whether this is the child.
fn detach() -> io::Result<bool> {
    const AFTER_STDERR: c_uint = 3;
    // SAFETY: no value of ours owns a descriptor yet, and no other code will run again. Ignoring a
    // signal runs no code. The child goes on alone, as the only thread that the carrier relies on.
    let pid = unsafe {
        libc::syscall(libc::SYS_close_range, AFTER_STDERR, c_uint::MAX, 0_u32);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::setsid();
        libc::fork()
    };
    if pid < 0 { Err(io::Error::last_os_error()) } else { Ok(pid == 0) }
}

/// The shared library that holds this code. Nothing if the program itself does.
fn own_library() -> io::Result<Option<File>> {
    // SAFETY: the call takes a number, and only reads.
    let headers = usize::try_from(unsafe { libc::getauxval(libc::AT_PHDR) }).unwrap_or_default();
    let (ours, program) = (CONSTRUCTOR as *const c_void, with_exposed_provenance(headers));
    match object_at(ours).zip(object_at(program)) {
        Some((ours, program)) if ours.dli_fbase != program.dli_fbase => {
            // SAFETY: the loader keeps this string for as long as the library is loaded.
            let path = unsafe { CStr::from_ptr(ours.dli_fname) };
            File::open(OsStr::from_bytes(path.to_bytes())).map(Some)
        }
        _ => Ok(None),
    }
}

/// Nothing in a program that is linked statically.
fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: the call only compares the address, and fills `found` unless it returns zero.
    unsafe { (libc::dladdr(address, found.as_mut_ptr()) != 0).then(|| found.assume_init()) }
}

//! Asking whether any process can write to a file, which only a lease tells.

use std::{ffi::OsStr, fs::File, io, os::fd::AsRawFd, sync::Once};

use super::{
    abi::{self, F_RDLCK, F_SETLEASE, PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, SIG_IGN, SIGIO},
    check,
    files::open_entry,
    process::end_with_parent,
};

/// Whether it is certain that nobody has this entry of `folder` open or mapped for writing.
pub(crate) fn has_no_writer(folder: &File, name: &OsStr, owner: u32) -> io::Result<bool> {
    static IGNORE_BREAKS: Once = Once::new();
    // SAFETY: this installs no handler. A writer that comes during the lease sends the signal.
    IGNORE_BREAKS.call_once(|| _ = unsafe { abi::signal(SIGIO, SIG_IGN) });
    let file = open_entry(folder, name)?;
    // SAFETY: this command takes a number, and no pointer. The lease ends with the file.
    let lease = || unsafe { abi::fcntl(file.as_raw_fd(), F_SETLEASE, F_RDLCK) } == 0;

    let own = abi::geteuid();
    if owner == own {
        return Ok(lease());
    }
    // Only its owner may take one. The bit keeps our capabilities through the change of ids.
    let bits = u64::from(SECBIT_NO_SETUID_FIXUP.cast_unsigned());
    // SAFETY: this option takes a number, and no pointer.
    check(unsafe { abi::prctl(PR_SET_SECUREBITS, bits, 0_u64, 0_u64, 0_u64) })?;
    abi::setfsuid(owner);
    let is_leased = lease();
    abi::setfsuid(own);
    // A change of ids clears that setting.
    end_with_parent().map(|()| is_leased)
}

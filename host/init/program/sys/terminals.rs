//! Pseudo-terminals.

use std::{
    ffi::c_int,
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
};

use super::{
    abi::{
        IUTF8, O_CLOEXEC, O_NOCTTY, O_NONBLOCK, O_RDWR, TCGETS, TCSETS, TIOCGPTN, TIOCGPTPEER,
        TIOCSCTTY, TIOCSPTLCK, TIOCSWINSZ, ioctl, termios, winsize,
    },
    check, new_file,
};

/// The two ends of a new terminal: the init's, and the command's.
pub(crate) fn open(raw: bool) -> io::Result<(File, File)> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(O_NOCTTY | O_NONBLOCK);
    let outer = options.open("/dev/pts/ptmx")?;
    let locked: c_int = 0;
    // SAFETY: this request reads one `int`.
    check(unsafe { ioctl(outer.as_raw_fd(), TIOCSPTLCK, &raw const locked) })?;
    let flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    // SAFETY: this request takes flags, and returns a new descriptor.
    let inner = unsafe { new_file(ioctl(outer.as_raw_fd(), TIOCGPTPEER, flags)) };
    let inner = inner.or_else(|_| open_by_number(&outer))?;

    let mut settings = termios::default();
    // SAFETY: this request writes one of the kernel's `termios`.
    check(unsafe { ioctl(inner.as_raw_fd(), TCGETS, &raw mut settings) })?;
    if raw {
        (settings.c_iflag, settings.c_oflag, settings.c_lflag) = (0, 0, 0);
    }
    settings.c_iflag |= IUTF8;
    // SAFETY: this request reads one of the kernel's `termios`.
    check(unsafe { ioctl(inner.as_raw_fd(), TCSETS, &raw const settings) })?;
    Ok((outer, inner))
}

/// For gVisor, which can't open one end through the other.
fn open_by_number(outer: &File) -> io::Result<File> {
    let mut number: c_int = 0;
    // SAFETY: this request writes one `int`.
    check(unsafe { ioctl(outer.as_raw_fd(), TIOCGPTN, &raw mut number) })?;
    File::options().read(true).write(true).custom_flags(O_NOCTTY).open(format!("/dev/pts/{number}"))
}

pub(crate) fn resize(terminal: &File, (rows, cols): (u16, u16)) -> io::Result<()> {
    let size = winsize { ws_row: rows, ws_col: cols, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request reads one `winsize`.
    check(unsafe { ioctl(terminal.as_raw_fd(), TIOCSWINSZ, &raw const size) }).map(drop)
}

/// Makes stdin the controlling terminal of this session.
pub(crate) fn control_by_stdin() -> io::Result<()> {
    let steal: c_int = 0;
    // SAFETY: this request takes a number, and no pointer.
    check(unsafe { ioctl(io::stdin().as_raw_fd(), TIOCSCTTY, steal) }).map(drop)
}

//! Sockets, and passing descriptors over them.

use std::{
    ffi::c_int,
    fs::File,
    io,
    mem::offset_of,
    os::{
        fd::{AsRawFd, RawFd},
        unix::net::UnixStream,
    },
    ptr::null,
};

use super::{
    abi::{
        self, AF_INET, AF_INET6, IFF_UP, SCM_RIGHTS, SIOCSIFFLAGS, SO_PEERCRED, SOCK_CLOEXEC,
        SOCK_DGRAM, SOCK_NONBLOCK, SOCK_STREAM, SOL_SOCKET, cmsghdr, ifreq, iovec, msghdr, ucred,
    },
    check, check_size, new_file,
};

pub(crate) fn bring_up_loopback() -> io::Result<()> {
    let socket = socket(AF_INET, SOCK_DGRAM)?;
    let mut request = ifreq { ifr_name: [0; _], ifr_flags: IFF_UP, rest_of_union: [0; _] };
    request.ifr_name[..2].copy_from_slice(b"lo");
    // SAFETY: this request reads one `ifreq`.
    check(unsafe { abi::ioctl(socket.as_raw_fd(), SIOCSIFFLAGS, &raw const request) }).map(drop)
}

pub(crate) fn tcp_socket(ipv6: bool) -> io::Result<File> {
    socket(if ipv6 { AF_INET6 } else { AF_INET }, SOCK_STREAM | SOCK_NONBLOCK)
}

fn socket(domain: c_int, kind: c_int) -> io::Result<File> {
    // SAFETY: the call returns a new descriptor.
    unsafe { new_file(abi::socket(domain, kind | SOCK_CLOEXEC, 0)) }
}

/// A control message with one descriptor.
#[repr(C)]
pub(super) struct Control {
    header: cmsghdr,
    pub(super) fd: RawFd,
    padding: u32,
}

impl Control {
    pub(super) fn holding(fd: RawFd) -> Self {
        let cmsg_len = offset_of!(Self, padding);
        let header = cmsghdr { cmsg_len, cmsg_level: SOL_SOCKET, cmsg_type: SCM_RIGHTS };
        Self { header, fd, padding: 0 }
    }
}

/// Sends a descriptor with the first of `bytes`, and returns how many went.
pub(crate) fn send_with(
    socket: &UnixStream,
    bytes: &[u8],
    file: &impl AsRawFd,
) -> io::Result<usize> {
    let control = Control::holding(file.as_raw_fd());
    let content = iovec { iov_base: bytes.as_ptr().cast(), iov_len: bytes.len() };
    let message = msghdr {
        msg_name: null(),
        msg_namelen: 0,
        msg_iov: &raw const content,
        msg_iovlen: 1,
        msg_control: (&raw const control).cast(),
        msg_controllen: size_of::<Control>(),
        msg_flags: 0,
    };
    // SAFETY: each pointer in the message is null, or to a live value of the length beside it.
    check_size(unsafe { abi::sendmsg(socket.as_raw_fd(), &raw const message, 0) })
}

/// The pid at the other end, which is 0 for a process outside the sandbox.
pub(crate) fn peer_pid(socket: &UnixStream) -> io::Result<c_int> {
    let mut peer = ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = u32::try_from(size_of::<ucred>()).map_err(io::Error::other)?;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the call writes at most `size` bytes to `peer`, which has that many.
    check(unsafe { abi::getsockopt(fd, SOL_SOCKET, SO_PEERCRED, value, &raw mut size) })?;
    Ok(peer.pid)
}

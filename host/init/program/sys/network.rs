//! The sockets by which a host carries a container's network.

use std::{
    ffi::c_int,
    io,
    net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    ptr::{from_ref, null},
};

use super::{
    abi::{
        self, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, EINPROGRESS, ETH_P_IP, ETH_P_IPV6,
        IP_TRANSPARENT, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_RAW, IPPROTO_TCP, IPV6_TRANSPARENT,
        SO_ATTACH_FILTER, SO_KEEPALIVE, SO_LINGER, SO_MARK, SO_REUSEADDR, SOCK_CLOEXEC, SOCK_DGRAM,
        SOCK_NONBLOCK, SOCK_RAW, SOCK_STREAM, SOL_SOCKET, TCP_KEEPIDLE, iovec, linger, msghdr,
        sock_fprog,
    },
    check, check_size, new_file,
    sockets::Control,
};

const BACKLOG: c_int = 1024;
const LOOPBACK_INDEX: c_int = 1;
const KEEPALIVE_SECONDS: c_int = 60;
const ON: c_int = 1;

/// A transparent one also accepts what the kernel diverts to it.
pub(crate) fn listen(
    address: SocketAddr,
    filter: &[u64],
    is_transparent: bool,
) -> io::Result<TcpListener> {
    let socket = open(family(address.is_ipv6()), SOCK_STREAM, 0)?;
    match address {
        _ if !is_transparent => {}
        SocketAddr::V4(_) => set_option(&socket, IPPROTO_IP, IP_TRANSPARENT, &ON)?,
        SocketAddr::V6(_) => set_option(&socket, IPPROTO_IPV6, IPV6_TRANSPARENT, &ON)?,
    }
    if !filter.is_empty() {
        attach_filter(&socket, filter)?;
    }
    set_option(&socket, SOL_SOCKET, SO_REUSEADDR, &ON)?;
    at_address(abi::bind, &socket, &sockaddr(address))?;
    check(abi::listen(socket.as_raw_fd(), BACKLOG)).map(|_| socket.into())
}

/// The stream turns writable once it has connected or failed.
pub(crate) fn start_connecting(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = open(family(address.is_ipv6()), SOCK_STREAM, 0)?;
    match at_address(abi::connect, &socket, &sockaddr(address)) {
        Err(error) if error.raw_os_error() != Some(EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

/// Receives the IP packets on the loopback interface that `filter` keeps.
///
/// This and the next two are no UDP sockets, but `std` uses them as any with datagrams.
pub(crate) fn packet_receiver(ipv6: bool, filter: &[u64]) -> io::Result<UdpSocket> {
    let socket = open(AF_PACKET, SOCK_DGRAM, 0)?;
    attach_filter(&socket, filter)?;
    let ether_type = if ipv6 { ETH_P_IPV6 } else { ETH_P_IP };
    // A `struct sockaddr_ll`.
    let address = [
        &AF_PACKET.to_le_bytes()[..2],
        &ether_type.to_be_bytes(),
        &LOOPBACK_INDEX.to_le_bytes(),
        &[0; 12],
    ];
    at_address(abi::bind, &socket, &address.concat()).map(|()| socket.into())
}

/// Sends whole IP packets.
pub(crate) fn packet_sender(ipv6: bool, mark: u32) -> io::Result<UdpSocket> {
    let socket = open(family(ipv6), SOCK_RAW, IPPROTO_RAW)?;
    set_option(&socket, SOL_SOCKET, SO_MARK, &mark).map(|()| socket.into())
}

pub(crate) fn netlink(protocol: c_int) -> io::Result<UdpSocket> {
    open(AF_NETLINK, SOCK_RAW, protocol).map(UdpSocket::from)
}

/// Has the kernel check on the other end of a connection that has long been silent.
pub(crate) fn keep_alive(stream: &TcpStream) -> io::Result<()> {
    set_option(stream, SOL_SOCKET, SO_KEEPALIVE, &ON)?;
    set_option(stream, IPPROTO_TCP, TCP_KEEPIDLE, &KEEPALIVE_SECONDS)
}

pub(crate) fn set_resets_on_close(stream: &TcpStream, resets: bool) -> io::Result<()> {
    set_option(stream, SOL_SOCKET, SO_LINGER, &linger { l_onoff: resets.into(), l_linger: 0 })
}

/// Reads a short reply, and returns the descriptor that was sent with it.
pub(crate) fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    let (mut reply, mut control) = ([0_u8; 64], Control::holding(-1));
    let content = iovec { iov_base: reply.as_mut_ptr().cast(), iov_len: reply.len() };
    let mut message = msghdr {
        msg_name: null(),
        msg_namelen: 0,
        msg_iov: &raw const content,
        msg_iovlen: 1,
        msg_control: (&raw mut control).cast(),
        msg_controllen: size_of::<Control>(),
        msg_flags: 0,
    };
    // SAFETY: each pointer in the message is null, or to a live value of the length beside it.
    check_size(unsafe { abi::recvmsg(socket.as_raw_fd(), &raw mut message, 0) })?;
    if control.fd < 0 {
        return Err(io::Error::other("the init has sent no descriptor"));
    }
    // SAFETY: this socket gets no control message but `SCM_RIGHTS`, which holds a new descriptor.
    unsafe { new_file(control.fd) }.map(OwnedFd::from)
}

fn family(ipv6: bool) -> c_int {
    if ipv6 { AF_INET6 } else { AF_INET }
}

fn open(domain: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the call returns a new descriptor.
    unsafe { new_file(abi::socket(domain, kind | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol)) }
        .map(OwnedFd::from)
}

/// A `struct sockaddr_in` or `struct sockaddr_in6`.
fn sockaddr(address: SocketAddr) -> Vec<u8> {
    let rest = match address.ip() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 8]].concat(),
        IpAddr::V6(ip) => [&[0; 4][..], &ip.octets(), &[0; 4]].concat(),
    };
    [&family(address.is_ipv6()).to_le_bytes()[..2], &address.port().to_be_bytes(), &rest].concat()
}

fn at_address(
    bind_or_connect: unsafe extern "C" fn(c_int, *const u8, u32) -> c_int,
    socket: &OwnedFd,
    address: &[u8],
) -> io::Result<()> {
    let size = address.len().try_into().map_err(io::Error::other)?;
    // SAFETY: either call reads `size` bytes of the address.
    check(unsafe { bind_or_connect(socket.as_raw_fd(), address.as_ptr(), size) }).map(drop)
}

fn attach_filter(socket: &OwnedFd, filter: &[u64]) -> io::Result<()> {
    let len = filter.len().try_into().map_err(io::Error::other)?;
    set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, &sock_fprog { len, filter: filter.as_ptr() })
}

fn set_option<T>(socket: &impl AsRawFd, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    let size = size_of::<T>().try_into().map_err(io::Error::other)?;
    // SAFETY: the call only reads: `size` bytes of the value, and a filter that it points to.
    check(unsafe { abi::setsockopt(socket.as_raw_fd(), level, name, from_ref(value).cast(), size) })
        .map(drop)
}

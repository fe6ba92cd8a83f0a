//! Writing netlink messages, which is how a network namespace is set up.

use std::{ffi::c_int, io};

use rustix::{
    io::Errno,
    net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketType},
};

const HEADER_BYTES: usize = 16;
const ALIGNMENT: usize = 4;

/// A message's body: a fixed header, if its kind has one, and then attributes.
#[derive(Default)]
pub(super) struct Body(Vec<u8>);

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "all of ours are small"
)]
impl Body {
    pub(super) fn after(header: &[u8]) -> Self {
        Self(header.into())
    }

    pub(super) fn bytes(mut self, kind: u16, value: &[u8]) -> Self {
        let length = (ALIGNMENT + value.len()) as u16;
        self.0.extend([&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat());
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
        self
    }

    pub(super) fn text(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, &[value.as_bytes(), b"\0"].concat())
    }

    /// In network order, as nftables takes them.
    pub(super) fn number(self, kind: u16, value: c_int) -> Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    pub(super) fn nested(self, kind: u16, value: &Self) -> Self {
        self.bytes(kind | libc::NLA_F_NESTED as u16, &value.0)
    }

    /// Makes it a request, with these `NLM_F_*` flags.
    pub(super) fn request(self, kind: c_int, flags: c_int) -> Vec<u8> {
        let length = (HEADER_BYTES + self.0.len()) as u32;
        let [kind, flags] = [kind, flags | libc::NLM_F_REQUEST].map(|it| (it as u16).to_ne_bytes());
        let sequence_and_sender = [0; 8];
        [&length.to_ne_bytes()[..], &kind, &flags, &sequence_and_sender, &self.0].concat()
    }
}

/// Sends requests to the kernel. With no `protocol`, they are about routing.
pub(super) fn send(protocol: Option<Protocol>, requests: &[Vec<u8>]) -> io::Result<()> {
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, protocol)?;
    net::send(&socket, &requests.concat(), SendFlags::empty())?;
    // The kernel has acted by now, and answers only with an error.
    let mut answer = [0; HEADER_BYTES + size_of::<c_int>()];
    match net::recv(&socket, &mut answer, RecvFlags::DONTWAIT) {
        Err(Errno::AGAIN) => Ok(()),
        Err(errno) => Err(errno.into()),
        Ok(_) => {
            let [.., a, b, c, d] = answer;
            Err(io::Error::from_raw_os_error(-c_int::from_ne_bytes([a, b, c, d])))
        }
    }
}

//! Writing netlink messages, which is how a network namespace is set up.
//!
//! Sandboxes run on x86-64 and arm64, which are little-endian.

use std::ffi::c_int;

use super::linux;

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
        self.0.extend([&length.to_le_bytes(), &kind.to_le_bytes(), value].concat());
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
        self.bytes(kind | linux::NLA_F_NESTED as u16, &value.0)
    }

    /// Makes it a request, with these `NLM_F_*` flags.
    pub(super) fn request(self, kind: c_int, flags: c_int) -> Vec<u8> {
        let length = (HEADER_BYTES + self.0.len()) as u32;
        let [kind, flags] =
            [kind, flags | linux::NLM_F_REQUEST].map(|it| (it as u16).to_le_bytes());
        let sequence_and_sender = [0; 8];
        [&length.to_le_bytes()[..], &kind, &flags, &sequence_and_sender, &self.0].concat()
    }
}

/// Requests to send to the kernel in one datagram, from inside the sandbox's network namespace.
///
/// The kernel has acted once the call returns, and answers only with an error.
pub struct Batch {
    /// The protocol of the netlink socket.
    pub protocol: c_int,
    /// The datagram.
    pub requests: Vec<u8>,
}

impl Batch {
    /// Enough of an answer for [`Self::error_in`].
    pub const ANSWER_BYTES: usize = HEADER_BYTES + size_of::<c_int>();

    /// The `errno` in the kernel's answer.
    pub fn error_in(answer: [u8; Self::ANSWER_BYTES]) -> c_int {
        let [.., a, b, c, d] = answer;
        c_int::from_le_bytes([a, b, c, d]).wrapping_neg()
    }
}

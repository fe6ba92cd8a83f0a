//! The frames between a host and its relay, which carry any number of byte streams, or channels.
//!
//! A relay is a process in a container, and the engine connects the host to its stdin and stdout.

use super::{
    codec::{Wire, choice},
    sockets::Socket,
};

/// How many bytes each side may send on a channel before it needs credit for more.
pub const WINDOW_BYTES: u32 = 512 << 10;
/// The most that one `Data` frame holds.
pub const CHUNK_BYTES: usize = 64 << 10;

choice! {
    /// What the relay connects a channel to.
    enum Target {
        /// The init's socket, for one request.
        0 => Init,
        /// A new socket in the container's network.
        1 => Socket { socket: Socket },
        /// A TCP connection that such a socket has announced. A `Close` with no `End` before it
        /// stands for a reset, in either direction.
        2 => Connection { id: u64 },
    }
}

choice! {
    enum Frame {
        /// The relay's first frame, once the init listens.
        0 => Ready,
        /// From the host, which chooses the number. A failure is answered by `Close`.
        1 => Open { channel: u64, target: Target },
        2 => Data { channel: u64, bytes: Box<[u8]> },
        /// The sender has passed this many more bytes on.
        3 => Credit { channel: u64, bytes: u32 },
        /// The sender has no more data, but still takes some.
        4 => End { channel: u64 },
        /// The sender is done with the channel. The data before this is still delivered.
        5 => Close { channel: u64 },
    }
}

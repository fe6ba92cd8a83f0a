//! What a host and the program of [`FILES_COMMAND`](crate::protocol::FILES_COMMAND) say to each other.
//!
//! The program reads one [`Order`] from stdin, writes its [`Answer`]s to stdout, and exits. It also
//! exits when either stream closes.

use std::io::ErrorKind;

use crate::codec::{Wire, choice, record};

/// The most of a file's content that one message holds.
pub const CHUNK_BYTES: usize = 256 << 10;

/// A failure is sent as its place in this list, since an `errno` means something else on a Mac.
pub const ERROR_KINDS: [ErrorKind; 13] = [
    ErrorKind::Other,
    ErrorKind::NotFound,
    ErrorKind::AlreadyExists,
    ErrorKind::DirectoryNotEmpty,
    ErrorKind::IsADirectory,
    ErrorKind::NotADirectory,
    ErrorKind::InvalidInput,
    ErrorKind::InvalidFilename,
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::StorageFull,
    ErrorKind::QuotaExceeded,
    ErrorKind::FileTooLarge,
];

record! {
    struct Order {
        /// The name for a file that holds another's content until that is whole.
        draft: String,
        call: Call,
    }
}

choice! {
    /// The answers to a call, or to each of its files, end with `Done` or `Failed`.
    enum Call {
        /// Sends each file as `Chunk`s. Those that succeed are at most `max_bytes` in all.
        0 => Read { paths: Vec<String>, max_bytes: u64 },
        /// The [`Part`]s of `count` files follow. A new file is synced only if `syncs_new`.
        1 => Write { count: u64, syncs_new: bool },
        /// Sends one `Entry`.
        2 => Stat { path: String },
        /// Sends an `Entry` for all that is down to `depth`, in any order.
        3 => List { path: String, depth: u32 },
        /// Sends `Found`, by path, for all under a folder, or only for the files that hold `text`.
        4 => Find { path: String, text: Option<String> },
        5 => MakeDir { path: String },
        6 => Rename { source: String, destination: String },
        7 => Remove { path: String, recursive: bool },
        8 => Chmod { path: String, mode: u32 },
        9 => Symlink { path: String, target: String },
        /// Sends `Done` once it is watching, and then `Changed` for ever.
        10 => Watch { path: String, recursive: bool },
    }
}

choice! {
    /// A file that is written is `Begin`, any number of `Chunk`s, and `Commit`.
    enum Part {
        0 => Begin { path: String, mode: Option<u32> },
        1 => Chunk { bytes: Box<[u8]> },
        2 => Commit,
    }
}

choice! {
    /// Paths are relative to that of the call.
    enum Answer {
        0 => Done,
        /// `kind` is an index of [`ERROR_KINDS`].
        1 => Failed { kind: u8, reason: String },
        2 => Chunk { bytes: Box<[u8]> },
        3 => Entry { path: String, status: Status },
        4 => Found { path: String },
        5 => Changed { path: String, event: Event },
    }
}

record! {
    struct Status {
        /// `st_mode`, with the file's type.
        mode: u32,
        size: u64,
        /// Seconds and nanoseconds. Absent before 1970.
        modified: Option<(u64, u32)>,
        target: Option<String>,
    }
}

choice! {
    #[derive(Clone, Copy)]
    enum Event {
        0 => Created,
        1 => Written,
        2 => Removed,
        3 => Renamed,
        4 => Attributes,
        5 => Overflow,
    }
}

//! What the host and the init say to each other. The host compiles this file too.
//!
//! A connection carries one request and its replies. A sandbox can outlive the
//! program that made it, so an older init may get a newer request: a new one
//! takes a new tag, which that init answers with [`Reply::NotUnderstood`].
//! Any other change to a request or a reply needs a new [`VERSION`].

use super::codec::{Wire, choice, record};

pub(crate) const VERSION: u32 = 1;

/// The init's socket, in the sandbox's state folder.
pub(crate) const SOCKET: &str = "socket";

/// The uid and gid of `user`, as the sandbox sees them.
pub(crate) const USER_ID: u32 = 1000;

/// `RLIMIT_LOCKS`. Linux ignores it, so the init uses it to mark each command's descendants.
pub(crate) const MARK_LIMIT: u32 = 10;

record! {
    /// How to build the sandbox. The reply is `Done` with the init's pidfd, or `Failed`.
    struct Launch {
        description: Description,
        /// The host uid and gid to become first, when started as root.
        host_id: Option<u32>,
        /// The host folder that holds the lower layers, `root` and `usr`.
        layers: Box<[u8]>,
        read_only: Vec<Box<[u8]>>,
        /// The processors to stay on. None means all.
        processors: Vec<u32>,
        max_processes: u32,
        /// The seccomp program for commands, one instruction each.
        filter: Vec<u64>,
    }
}

record! {
    /// What the init remembers for every host process that opens the sandbox.
    #[derive(Clone)]
    struct Description {
        labels: Vec<(String, String)>,
        env: Vec<(String, String)>,
        cpus: Option<u32>,
        created_at_millis: u64,
        expires_at_millis: u64,
    }
}

record! {
    /// A command.
    struct Start {
        argv: Vec<String>,
        env: Vec<(String, String)>,
        cwd: String,
        as_root: bool,
        takes_input: bool,
        timeout_millis: Option<u64>,
        /// Rows and columns.
        terminal: Option<(u16, u16)>,
        raw: bool,
    }
}

choice! {
    enum Request {
        /// Answered by `Described`, with the init's pidfd.
        0 => Describe,
        1 => Expire { at_millis: u64 },
        /// Answered by `Done`, with a descriptor of the sandbox's `/`.
        2 => OpenRoot,
        /// Answered by `Attached`, then output, then `Exited` or `Detached`.
        3 => Start { command: Start },
        /// Answered like `Start`.
        4 => Attach { id: u64 },
        /// Answered by a `Running` for each command, then `Done`.
        5 => List,
        /// Answered once the command's input has taken all of it.
        6 => Write { id: u64, bytes: Box<[u8]> },
        7 => CloseInput { id: u64 },
        8 => Resize { id: u64, size: (u16, u16) },
        9 => Signal { id: u64, signal: i32 },
        /// Answered by `Done`, with a new TCP socket. Only a use wakes the sandbox or keeps it busy.
        10 => OpenSocket { ipv6: bool, is_use: bool },
        /// Answered by `Done`, with the kernel's table of the sandbox's TCP sockets.
        11 => OpenTcpTable { ipv6: bool },
    }
}

choice! {
    enum Reply {
        0 => Done,
        1 => NotUnderstood,
        /// The kernel refused a step, which is worded to follow "cannot".
        2 => Failed { step: String, errno: i32 },
        3 => Described { description: Description },
        4 => Attached { id: u64, terminal: bool },
        5 => Stdout { bytes: Box<[u8]> },
        6 => Stderr { bytes: Box<[u8]> },
        /// `status` is as `wait` gives it.
        7 => Exited { status: i32, timed_out: bool },
        /// Another connection has attached.
        8 => Detached,
        9 => Running { id: u64, argv: Vec<String>, terminal: bool },
        10 => NoSuchProcess,
        11 => InputClosed,
        12 => BadCwd { errno: i32 },
    }
}

//! What the host and the init say to each other.
//!
//! A connection carries one request and its replies. A sandbox can outlive the
//! program that made it, so an older init may get a newer request: a new one
//! takes a new tag, which that init answers with [`Reply::NotUnderstood`].
//! Any other change to a request or a reply needs a new [`VERSION`].

use super::{
    codec::{Wire, choice, record},
    life::{Life, Timers},
};

pub const VERSION: u32 = 2;

/// The init's socket, in the sandbox's state folder.
pub const SOCKET: &str = "socket";

/// The command that makes file calls in a container.
pub const FILES_COMMAND: [&str; 2] = ["/proc/self/exe", "files"];

/// The uid and gid of `user`, as the sandbox sees them.
pub const USER_ID: u32 = 1000;

/// How many uids and gids a sandbox with separate users has, counting that of `user`.
pub const ID_COUNT: u32 = 65_536;

/// `RLIMIT_LOCKS`. Linux ignores it, so the init uses it to mark each command's descendants.
pub const MARK_LIMIT: u32 = 10;

/// The sandbox's `/etc/resolv.conf`.
pub const RESOLV_CONF: &str = "nameserver 127.0.0.1\n";

/// What a sandbox has written in `/` and in `/usr`: in its state folder, and in a snapshot's layer.
pub const UPPERS: [&str; 2] = ["root.upper", "usr.upper"];
/// The overlays' scratch folders, which serve for one mount only.
pub const WORKS: [&str; 2] = ["root.work", "usr.work"];

/// In a snapshot that holds only changes, the ids of those that it adds to, newest first.
pub const EARLIER: &str = "earlier";
/// In a sandbox's state folder, what its files were at its last snapshot.
pub const INDEX: &str = "index";

/// How deep the folders of a snapshot may be.
pub const MAX_DEPTH: usize = 512;

/// In the base, the paths under `/usr` that sandboxes must not see. Each ends in NUL.
pub const HIDDEN: &str = "hidden";

/// The step that fails when there is no room for a copy.
pub const COPY_FILES: &str = "copy its files";
/// The step that fails when a volume's path is at fault.
pub const MOUNT_VOLUME: &str = "mount a volume";

choice! {
    /// What the program is started for. The reply is `Done` or `Failed`.
    #[allow(clippy::large_enum_variant, reason = "a process has one")]
    enum Task {
        /// `Done` comes with the init's pidfd.
        0 => Launch { launch: Launch, life: Life },
        1 => Merge { order: Merge },
        /// Gives the file that is stdout the content of the one that is stderr.
        2 => Overwrite,
        /// Fills a layer of an image with each [`LayerEntry`] that stderr brings.
        3 => Unpack { order: Stack },
        /// Fills the last layer of an image with what a sandbox needs and the image lacks.
        4 => Adapt { order: Stack },
        /// Empties a folder that has files of other users in it. With no name, it only takes the ids.
        5 => Erase { ids: HostIds, name: Option<Box<[u8]>> },
        /// Fills a snapshot, with only the changes if stderr has the [`INDEX`] of the last one.
        6 => Capture { order: Capture },
    }
}

record! {
    /// Who a sandbox's users are on the host.
    #[derive(Clone, Copy)]
    struct HostIds {
        /// The uid and gid of `user`, when the host is root. Otherwise they are the host's own.
        user: Option<u32>,
        /// The first uid and gid of all the others. Without them there is only `user`.
        others: Option<(u32, u32)>,
    }
}

record! {
    /// Who runs a command, in a sandbox with separate users.
    #[derive(Clone)]
    struct Account {
        uid: u32,
        gid: u32,
        groups: Vec<u32>,
    }
}

record! {
    /// What a new layer of an image lies on.
    struct Stack {
        ids: HostIds,
        /// Host folders, topmost first.
        below: Vec<Box<[u8]>>,
    }
}

record! {
    /// One change that a layer of an image makes. Its paths are absolute, and have no `..`.
    struct LayerEntry {
        path: Box<[u8]>,
        kind: EntryKind,
        mode: u32,
        owner: (u32, u32),
        modified_seconds: u64,
    }
}

choice! {
    enum EntryKind {
        0 => Folder,
        /// Its content follows the frame.
        1 => File { size: u64 },
        2 => Symlink { target: Box<[u8]> },
        3 => HardLink { target: Box<[u8]> },
        4 => Fifo,
        /// Removes what the layers below have at the path.
        5 => Whiteout,
        /// Removes what the layers below have in the folder.
        6 => Opaque,
    }
}

record! {
    /// What to copy into a new layer, or into a new sandbox.
    struct Merge {
        ids: HostIds,
        /// Host folders that hold [`UPPERS`], topmost first.
        sources: Vec<Box<[u8]>>,
        /// Whether each is a snapshot that adds to the next, and not a layer of an overlay.
        is_incremental: bool,
    }
}

record! {
    /// What to copy into a new snapshot, which also gets an [`INDEX`].
    struct Capture {
        ids: HostIds,
        /// The sandbox's state folder.
        source: Box<[u8]>,
        /// The new snapshot's id.
        snapshot: String,
        /// Its [`EARLIER`], if it comes to hold only changes.
        earlier: Vec<String>,
    }
}

record! {
    /// How to build the sandbox.
    struct Launch {
        ids: HostIds,
        /// The host folder that holds the lowest layers, `root` and `usr`. An image needs none.
        base: Option<Box<[u8]>>,
        /// The host folders of the layers that it shares with others, topmost first.
        layers: Vec<Box<[u8]>>,
        read_only: Vec<Box<[u8]>>,
        /// Host folders, and where they appear.
        volumes: Vec<(Box<[u8]>, String)>,
        /// The processors to stay on. None means all.
        processors: Vec<u32>,
        max_processes: u32,
        caps: Caps,
        /// Whether a sync in the sandbox reaches the disk.
        durable: bool,
    }
}

record! {
    struct Caps {
        memory_bytes: Option<u64>,
        disk_bytes: Option<u64>,
        /// The folder of a cgroup with that much memory. Without one, the init watches.
        cgroup: Option<Box<[u8]>>,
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

record! {
    /// A DNS query that the init has refused, as the sandbox sent it.
    struct Lookup {
        /// Empty for those that there was no room to keep.
        query: Box<[u8]>,
        count: u64,
        last_at_nanos: u64,
    }
}

choice! {
    enum Request {
        /// Answered by `Described`, with the init's pidfd outside a container.
        0 => Describe,
        1 => Measure,
        /// Answered by `Done`, with a new TCP socket.
        2 => OpenSocket { ipv6: bool },
        3 => Expire { at_millis: u64 },
        4 => SetTimers { timers: Timers },
        5 => Pause,
        /// Answered only by a paused sandbox, which refuses.
        6 => Stop,
        7 => Resume { lifetime_millis: u64 },
        8 => Use { usage: Use },
        /// Answered by `Counted`.
        9 => CountProcesses,
        /// Answered by `Done` if the host may write this much, and otherwise by `NoRoom`.
        10 => AskForRoom { bytes: u64 },
        /// Answered by `Done`, with the socket for DNS. The init leaves it alone until the
        /// connection ends.
        11 => BorrowResolver,
        /// Answered by `LookedUp`.
        12 => TakeLookups,
        /// Like `Expire`, for a host that has another clock.
        13 => ExpireIn { millis: u64 },
    }
}

choice! {
    /// A request that restarts the idle timer. A paused sandbox wakes, or answers `NotRunning`.
    enum Use {
        0 => Nothing,
        /// Answered by `Done` once the sandbox is still, as it stays until the connection ends.
        1 => Hold,
        /// Answered by `Done`, with a descriptor of the sandbox's `/`. The use lasts as long as
        /// the connection, which turns readable when the sandbox stops running.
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
        10 => OpenSocket { ipv6: bool },
        /// Answered by `Done`, with the kernel's table of the sandbox's TCP sockets.
        11 => OpenTcpTable { ipv6: bool },
        /// Answered like `Start`.
        12 => StartAs { command: Start, account: Account },
        /// Answered by `Done`, with the user namespace of its separate users.
        13 => OpenUsers,
        /// Answered like `Start`, or by `NoSuchUser`. The init sets `HOME`, unless it is given.
        14 => StartAsUser { command: Start, name: String },
    }
}

choice! {
    enum Reply {
        0 => Done,
        1 => NotUnderstood,
        /// The kernel refused a step, which is worded to follow "cannot".
        2 => Failed { step: String, errno: i32 },
        3 => Described { life: Life },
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
        13 => NotRunning,
        14 => Measured { cpu_ticks: u64, memory_bytes: u64 },
        /// Without the init.
        15 => Counted { processes: u64 },
        /// `cause` completes "the sandbox". It is its own cap, or else the end of the host's disk.
        16 => NoRoom { cause: String, is_cap: bool },
        17 => LookedUp { lookups: Vec<Lookup> },
        18 => NoSuchUser,
    }
}

impl From<Use> for Request {
    fn from(usage: Use) -> Self {
        Self::Use { usage }
    }
}

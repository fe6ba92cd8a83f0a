//! The names that [`Provider::supports`](crate::Provider::supports) answers to.

/// Running commands.
pub const PROCESSES: &str = "processes";
/// Running a command as a given user.
pub const PROCESSES_USER: &str = "processes.user";
/// Running commands on a pseudo-terminal.
pub const TERMINALS: &str = "terminals";
/// Reading and writing files.
pub const FILES: &str = "files";
/// Using files as a given user.
pub const FILES_USER: &str = "files.user";
/// Watching a folder for changes.
pub const FILES_WATCH: &str = "files.watch";
/// Choosing or capping a sandbox's processors.
pub const SANDBOX_CPUS: &str = "sandbox.cpus";
/// Choosing or capping a sandbox's memory.
pub const SANDBOX_MEMORY: &str = "sandbox.memory";
/// Choosing a sandbox's disk size.
pub const SANDBOX_DISK: &str = "sandbox.disk";
/// Letting a sandbox reach listed hosts.
pub const SANDBOX_NETWORK: &str = "sandbox.network";
/// Users with their own ids and permissions, not just their own names.
pub const SEPARATE_USERS: &str = "users.separate";

/// Every feature that this version knows.
pub const ALL: &[&str] = &[
    PROCESSES,
    PROCESSES_USER,
    TERMINALS,
    FILES,
    FILES_USER,
    FILES_WATCH,
    SANDBOX_CPUS,
    SANDBOX_MEMORY,
    SANDBOX_DISK,
    SANDBOX_NETWORK,
    SEPARATE_USERS,
];

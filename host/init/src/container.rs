//! How a host starts the init of a container, and learns why it has exited.

use super::{
    codec::{Wire, record},
    life::{Cause, Life, Phase},
};

/// The host puts these two files in the container before each start. The init removes them.
pub const PROGRAM_FILE: &str = "/.sandplug-init";
pub const LAUNCH_FILE: &str = "/.sandplug-launch";

/// What a relay is started from. No process of the sandbox can change where this path leads.
pub const RUNNING_PROGRAM: &str = "/proc/1/exe";

/// The exit code for each way in which a sandbox stops running by the init's own doing.
pub const EXITS: [(u8, Phase, Cause); 4] = [
    (80, Phase::Ended, Cause::Timeout),
    (81, Phase::Stopped, Cause::Order),
    (82, Phase::Stopped, Cause::Timeout),
    (83, Phase::Stopped, Cause::Idleness),
];
/// The exit code if the path of a volume leads somewhere that it must not cover.
pub const BAD_VOLUME: u8 = 84;

record! {
    struct ContainerLaunch {
        life: Life,
        /// The host's time when it set the timeout. The engine's clock may be another machine's.
        sent_at: u64,
        is_first_start: bool,
        /// Whether the image lacks `user`, as all do but our snapshots.
        needs_user: bool,
        /// Whether [`PROGRAM_FILE`] stays, since gVisor can't start [`RUNNING_PROGRAM`].
        keeps_program: bool,
        memory_bytes: Option<u64>,
        /// Where its volumes are.
        volumes: Vec<String>,
    }
}

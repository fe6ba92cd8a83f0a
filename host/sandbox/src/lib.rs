//! The interface between Sandplug and whoever runs its sandboxes.
//!
//! A provider implements [`Provider`] and [`Sandbox`], and one more trait for
//! each feature that it has: [`Processes`], [`Files`], [`Lifecycle`], [`Snapshots`],
//! [`Volumes`], [`Ports`], [`Egress`], [`Telemetry`], [`Sharing`], [`Interpreter`]. What can be
//! written once for all providers lives here too: bounded output, tree copies, [git].
//!
//! ```no_run
//! use sandplug_sandbox::{Command, Provider, Result, SandboxSpec};
//!
//! async fn kernel(provider: &dyn Provider) -> Result<String> {
//!     let sandbox = provider.create(&SandboxSpec::default()).await?;
//!     let output = sandbox.processes()?.run(&Command::shell("uname -r")).await;
//!     sandbox.destroy().await?;
//!     Ok(String::from_utf8_lossy(&output?.stdout).into_owned())
//! }
//! ```

pub mod desktop;
pub mod feature;
mod finding;
mod folder;
pub mod git;
mod home;
pub mod interpreter;
pub mod language_server;
mod missing;
mod poll;
mod process;
mod provider;
#[doc(hidden)]
pub mod redact;
mod session;
mod stall;
pub mod templates;
mod types;

pub use async_trait::async_trait;
pub use bytes::Bytes;
#[doc(hidden)]
pub use poll::poll_until;
pub use secrecy::{ExposeSecret, SecretString};

pub use desktop::Desktop;
pub use finding::{TextMatch, check_pattern, find_in_file, name_filter};
pub use folder::{Copied, CopiedRepository, CopyOptions, HostFolder};
pub use home::Home;
pub use interpreter::Interpreter;
#[doc(hidden)]
pub use missing::unless_missing;
pub use process::Process;
pub use provider::{
    Attachment, Egress, Files, Lifecycle, Ports, ProcessControl, Processes, Provider, Sandbox,
    Sharing, Snapshots, Telemetry, Volumes,
};
pub use session::SessionSpec;
#[doc(hidden)]
pub use stall::StallDetector;
pub use templates::Templates;
pub use types::{
    account::{AccountArea, AccountRequest},
    command::{Command, Program, Stdin, Terminal, TerminalSize, check_env},
    connections::ConnectionCount,
    failure::{Failure, FailureKind, Result},
    files::{
        ByteStream, Change, ChangeKind, ChangeStream, Entry, EntryKind, MAX_ENTRIES, NewFile,
        draft_name, is_draft,
    },
    lifecycle::{Expiry, Timers},
    network::{Destination, Hosts, Network},
    origin::Origin,
    outbound::{HeaderRule, Outbound, Proxy, ProxyLogin},
    path::SandboxPath,
    placeholder::{Placeholder, SecretProxy},
    placement::{Os, Placement},
    ports::PortUrl,
    processes::{ExitStatus, Output, ProcessEvent, ProcessInfo, Signal},
    search::{Page, Query},
    service::Service,
    sharing::{AccessToken, SignedUrl, TokenSpec},
    snapshots::{ForkSpec, MAX_FORKS, Stored, check_name},
    spec::{Labels, SandboxInfo, SandboxSpec, SandboxState, Size, check_labels},
    telemetry::{BuildLog, LogEntry, MAX_LOG_ENTRIES, Metrics},
    volumes::Mount,
};

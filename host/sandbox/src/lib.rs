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

mod account;
mod backlog;
mod command;
pub mod desktop;
mod failure;
pub mod feature;
mod files;
mod finding;
mod folder;
pub mod git;
mod home;
pub mod interpreter;
pub mod language_server;
mod lifecycle;
mod network;
mod origin;
mod outbound;
mod path;
mod placement;
mod poll;
mod ports;
mod process;
mod processes;
mod provider;
mod search;
mod service;
mod session;
mod sharing;
mod snapshots;
mod spec;
mod telemetry;
pub mod templates;
mod volumes;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use secrecy::{ExposeSecret, SecretString};

pub use account::{AccountArea, AccountRequest};
pub use command::{Command, Program, Stdin, Terminal, TerminalSize, check_env};
pub use desktop::Desktop;
pub use failure::{Failure, FailureKind, Result};
pub use files::{
    ByteStream, Change, ChangeKind, ChangeStream, Entry, EntryKind, Files, MAX_ENTRIES, NewFile,
};
pub use finding::{TextMatch, check_pattern, find_in_file, name_filter};
pub use folder::{Copied, CopyOptions, HostFolder};
pub use home::Home;
pub use interpreter::Interpreter;
pub use lifecycle::{Expiry, Lifecycle, Timers};
pub use network::{Destination, Egress, Hosts, Network};
pub use origin::Origin;
pub use outbound::{HeaderRule, Outbound, Proxy, ProxyLogin};
pub use path::SandboxPath;
pub use placement::{Os, Placement};
pub use ports::{PortUrl, Ports};
pub use process::{ExitStatus, Output, Process, ProcessEvent};
pub use processes::{Attachment, ProcessControl, ProcessInfo, Processes, Signal};
pub use provider::{Provider, Sandbox};
pub use search::{Page, Query};
pub use service::Service;
pub use session::SessionSpec;
pub use sharing::{AccessToken, Sharing, SignedUrl, TokenSpec};
pub use snapshots::{ForkSpec, MAX_FORKS, Snapshots, Stored, check_name};
pub use spec::{Labels, SandboxInfo, SandboxSpec, SandboxState, Size, check_labels};
pub use telemetry::{BuildLog, LogEntry, MAX_LOG_ENTRIES, Metrics, Telemetry};
pub use templates::Templates;
pub use volumes::{Mount, Volumes};

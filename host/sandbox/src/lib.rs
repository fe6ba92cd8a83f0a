//! The interface between Sandplug and whoever runs its sandboxes.
//!
//! A provider implements [`Provider`] and [`Sandbox`], and one more trait for
//! each feature that it has: [`Processes`], [`Files`]. What can be written once
//! for all providers lives here too: bounded output, whole-file reads, tree copies.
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

mod backlog;
mod command;
mod failure;
pub mod feature;
mod files;
mod folder;
mod home;
mod path;
mod process;
mod processes;
mod provider;
mod spec;

pub use async_trait::async_trait;
pub use bytes::Bytes;

pub use command::{Command, Program, Stdin, Terminal, TerminalSize};
pub use failure::{Failure, FailureKind, Result};
pub use files::{
    ByteStream, Change, ChangeKind, ChangeStream, Entry, EntryKind, Files, MAX_ENTRIES, NewFile,
};
pub use folder::{Copied, CopyOptions, HostFolder};
pub use home::Home;
pub use path::SandboxPath;
pub use process::{ExitStatus, Output, Process, ProcessEvent};
pub use processes::{Attachment, ProcessControl, ProcessInfo, Processes, Signal};
pub use provider::{Provider, Sandbox};
pub use spec::{Labels, SandboxInfo, SandboxSpec, SandboxState, Size};

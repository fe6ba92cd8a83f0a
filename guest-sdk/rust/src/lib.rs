//! Write Sandplug plugins in Rust.
//!
//! A plugin is a `cdylib` built for `wasm32-wasip2`, and needs no crate but this one.
//!
//! ```
//! use sandplug_guest::{Result, Sandbox, json, plugin, tool};
//!
//! plugin! {
//!     tools: [python],
//!     capabilities: [Sandboxes, Processes],
//! }
//!
//! #[json]
//! struct Answer {
//!     /// What the program printed.
//!     stdout: String,
//! }
//!
//! /// Runs a Python program.
//! #[tool]
//! fn python(
//!     /// The program's source.
//!     code: String,
//! ) -> Result<Answer> {
//!     let sandbox = Sandbox::create()?;
//!     let output = sandbox.command("python3").args(["-c", &code]).output()?;
//!     sandbox.destroy()?;
//!     Ok(Answer { stdout: output.stdout_text() })
//! }
//! # fn main() {}
//! ```
//!
//! Every call blocks; [`wait_any`] keeps several things in flight. What the plugin
//! prints reaches the embedder live. It also compiles natively, so that its own
//! logic can have unit tests, but a call to the host panics there.

pub mod account;
mod command;
pub mod desktop;
mod failure;
mod files;
mod folder;
pub mod functions;
pub mod git;
pub mod http;
pub mod interpreter;
mod kept;
pub mod language_server;
mod lifecycle;
mod live;
mod network;
mod options;
mod plugin;
mod ports;
mod process;
mod reporting;
mod sandbox;
mod search;
mod services;
mod session;
mod settings;
mod sharing;
pub mod snapshots;
pub mod state;
mod streams;
mod telemetry;
pub mod templates;
mod time;
pub mod volumes;
mod waiting;

pub use anyhow::{Context, Error, Result, anyhow, bail, ensure};
pub use sandplug_guest_macros::{json, tool};
pub use serde_json::{Value, json as value};

pub use command::{Command, TerminalOptions};
pub use failure::Failure;
pub use files::Files;
pub use folder::{CopyOptions, Folder};
pub use kept::Claim;
pub use lifecycle::Timers;
pub use network::Network;
pub use options::{PendingSandbox, SandboxOptions};
pub use plugin::Capability;
pub use ports::Ports;
pub use process::Process;
pub use reporting::{log, progress, progress_of};
pub use sandbox::{Sandbox, SandboxInfo, provider, supports};
pub use search::{Page, Query};
pub use services::Services;
pub use session::{Session, SessionOptions};
pub use settings::settings;
pub use sharing::{Sharing, TokenOptions};
pub use snapshots::{ForkOptions, SnapshotOptions};
pub use streams::{Reader, Watcher, Writer};
pub use telemetry::Metrics;
pub use volumes::VolumeOptions;
pub use waiting::{Waitable, wait_any};

// The WIT's records and enums are frozen plain values, so a copy of each would add nothing.
pub use host::{
    failures::FailureKind,
    files::{Change, ChangeKind, Entry, EntryKind, NewFile, TextMatch},
    folders::{Copied, CopiedRepository},
    network::Refusal,
    ports::PortUrl,
    processes::{ExitStatus, Output, ProcessEvent, ProcessInfo, Signal},
    reporting::Level,
    sandboxes::{Expiry, NetworkRules},
    sharing::{AccessToken, SignedUrl},
    telemetry::{BuildLog, LogEntry},
};

use __private::bindings::sandplug::host;

/// How much of a stream moves in one host call: more is no faster, and costs memory.
const CHUNK_BYTES: u32 = 1 << 20;

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::plugin::{Manifest, Tool, input_schema};
    pub use {schemars, serde};

    #[allow(missing_docs, unsafe_code, clippy::all, clippy::pedantic, clippy::restriction)]
    pub mod bindings {
        wit_bindgen::generate!({
            path: ["wit/host", "wit/sdk"],
            world: "sandplug:sdk/plugin",
            generate_all,
            additional_derives: [PartialEq, Eq],
            additional_derives_ignore: ["page", "stream-error"],
            pub_export_macro: true,
        });
    }
}

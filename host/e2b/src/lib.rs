//! A native client for [E2B](https://e2b.dev) sandboxes, on its own or as a Sandplug provider.
//!
//! Output is bytes and memory is bounded. A kill or a timeout reaches a command's
//! children, a dropped stream reattaches, and a request is retried only where that is safe.
//!
//! ```no_run
//! use sandplug_e2b::{E2b, sandbox::{Command, Processes, Result, Sandbox, SandboxSpec}};
//!
//! # async fn example() -> Result<()> {
//! let e2b = E2b::from_env()?;
//! let sandbox = e2b.create_sandbox(&SandboxSpec::default()).await?;
//! let output = sandbox.commands().run(&Command::shell("uname -a")).await;
//! sandbox.destroy().await?;
//! println!("{}", String::from_utf8_lossy(&output?.stdout));
//! # Ok(())
//! # }
//! ```
//!
//! It is tested against a loopback stand-in that E2B's own Python SDK certifies,
//! and has not been run against the live service.

mod account;
mod api;
mod client;
mod config;
mod create;
mod egress;
mod envd;
mod files;
mod filter;
mod handle;
mod http;
mod interpreter;
mod lifecycle;
mod listing;
mod outbound;
mod ports;
mod processes;
mod services;
mod sharing;
mod snapshots;
mod telemetry;
mod templates;
mod volumes;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use sandplug_sandbox as sandbox;

pub use account::verify_webhook;
pub use client::E2b;
pub use config::E2bBuilder;
pub use files::E2bFiles;
pub use filter::Filter;
pub use handle::E2bSandbox;
pub use processes::E2bProcesses;
#[cfg(fuzzing)]
pub use processes::fuzz::fuzz;
#[doc(hidden)]
pub use templates::files_hash;

/// No lock here guards more than an assignment, so a poisoned one is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! A native client for [Daytona](https://www.daytona.io) sandboxes, on its own or as a Sandplug
//! provider. It speaks the v2 API.
//!
//! Output is bytes and memory is bounded. A cut stream resumes where it broke, a request is
//! retried only where that is safe, and the API key never goes to a sandbox.
//!
//! ```no_run
//! use sandplug_daytona::{Daytona, sandbox::{Command, Processes, Result, Sandbox, SandboxSpec}};
//!
//! # async fn example() -> Result<()> {
//! let daytona = Daytona::from_env()?;
//! let sandbox = daytona.create_sandbox(&SandboxSpec::default()).await?;
//! let output = sandbox.commands().run(&Command::shell("uname -a")).await;
//! sandbox.destroy().await?;
//! println!("{}", String::from_utf8_lossy(&output?.stdout));
//! # Ok(())
//! # }
//! ```
//!
//! It is tested against a loopback stand-in that Daytona's own Python SDK certifies,
//! and has not been run against the live service.

mod account;
mod api;
mod build_log;
mod client;
mod config;
mod create;
mod desktop;
mod egress;
mod files;
mod handle;
mod http;
mod interpreter;
mod labels;
mod lifecycle;
mod listing;
mod ports;
mod processes;
mod services;
mod sharing;
mod sizes;
mod snapshots;
mod socket;
mod sse;
mod telemetry;
mod templates;
mod toolbox;
mod volumes;

pub use sandplug_sandbox as sandbox;

#[cfg(fuzzing)]
pub use build_log::fuzz;
pub use client::Daytona;
pub use config::DaytonaBuilder;
pub use egress::NetworkPolicy;
pub use files::DaytonaFiles;
pub use handle::{DaytonaSandbox, SavedHandle};
pub use listing::Filter;
pub use processes::{DaytonaProcesses, TerminalSocket};

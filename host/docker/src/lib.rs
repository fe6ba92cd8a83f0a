//! Sandboxes as containers of Docker or Podman, on any system that can reach an engine.
//!
//! A container has none of the engine's networks and no folder of the host. Its first process is
//! the same init as a local sandbox's, so commands, timers and network rules behave the same.
//!
//! ```no_run
//! use sandplug_docker::Docker;
//! use sandplug_sandbox::{Command, Provider, Result, SandboxSpec};
//!
//! async fn check() -> Result<bool> {
//!     let docker = Docker::builder().image("node:22").build()?;
//!     let sandbox = docker.create(&SandboxSpec::default()).await?;
//!     let output = sandbox.processes()?.run(&Command::new(["node", "-v"])).await;
//!     sandbox.destroy().await?;
//!     Ok(output?.status.success())
//! }
//! ```

mod container;
mod create;
mod discovery;
mod engine;
mod files;
mod images;
mod lifecycle;
mod link;
mod liveness;
mod network;
mod provider;
mod record;
mod relay;
mod sandbox;
mod settings;
mod snapshots;
mod store;
mod templates;
mod volumes;

pub use provider::Docker;
pub use settings::DockerBuilder;

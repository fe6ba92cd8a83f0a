//! Isolated Linux sandboxes on this machine, with nothing to install.
//!
//! Each sandbox is a set of kernel namespaces around a small init that is
//! embedded in this library. It has a container image, or else the host's `/usr` under a
//! private overlay, and none of the host's home, environment, processes or network.
//!
//! ```no_run
//! use sandplug_local::Local;
//! use sandplug_sandbox::{Command, Provider, Result, SandboxSpec};
//!
//! async fn check() -> Result<bool> {
//!     let local = Local::builder().read_only("/opt/toolchain").build()?;
//!     let sandbox = local.create(&SandboxSpec::default()).await?;
//!     let output = sandbox.processes()?.run(&Command::new(["/opt/toolchain/cc", "-v"])).await;
//!     sandbox.destroy().await?;
//!     Ok(output?.status.success())
//! }
//! ```

mod doctor;
mod images;
mod provider;
mod templates;

#[cfg_attr(local_sandboxes, path = "linux/mod.rs")]
#[cfg_attr(not(local_sandboxes), path = "unsupported.rs")]
mod platform;

pub use doctor::Check;
pub use images::ImageInfo;
#[cfg(all(fuzzing, local_sandboxes))]
pub use platform::fuzz;
pub use provider::{Local, LocalBuilder};

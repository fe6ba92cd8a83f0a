//! Loopback servers that speak the sandbox platforms' wire protocols.
//!
//! They run real processes in local sandboxes, and keep the real services'
//! awkward habits, so that a client which passes here has met them.

#![cfg(target_os = "linux")]

pub mod daytona;
pub mod e2b;
mod machine;
mod server;
mod site;

pub use server::{Fault, Request, Rule};
pub use site::Site;

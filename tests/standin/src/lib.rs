//! Loopback servers that speak the sandbox platforms' wire protocols.
//!
//! They run real processes in local sandboxes, and keep the real services'
//! awkward habits, so that a client which passes here has met them.

#![cfg(target_os = "linux")]

mod certificate;
pub mod daytona;
pub mod e2b;
pub mod engine;
mod git_server;
pub mod images;
mod machine;
pub mod network;
mod postgres;
mod server;
mod site;
pub mod web;

pub use certificate::Certificate;
pub use git_server::GitServer;
pub use postgres::Postgres;
pub use server::{Fault, Request, Rule};
pub use site::Site;

//! The first process of Sandplug's local and Docker sandboxes, and what a host says to it.
//!
//! The program is in `program/`, and compiles the modules of messages too. This crate's API may
//! change in any release.

#![allow(missing_docs, reason = "most fields of a message need no more than their names")]

pub mod accounts;
pub mod codec;
pub mod commands;
pub mod container;
pub mod conversions;
pub mod files;
pub mod life;
pub mod metrics;
pub mod protocol;
pub mod relay;
#[cfg(runs_init)]
pub mod seccomp;
pub mod sockets;

/// The program, for Linux on this processor. It is empty if it could not be built.
pub const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/init"));

/// Whether the program needs no library, and so runs in any image.
pub const IS_STATIC: bool = cfg!(static_init);

//! Drives the real executable, with real plugins and local sandboxes.

#![cfg(target_os = "linux")]
#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "test code")]

mod authoring;
mod backends;
mod bad_input;
mod calls;
mod daytona;
mod docker;
mod doctor;
mod e2b;
mod frameworks;
mod frozen;
mod gc;
mod image;
mod inspect;
mod installed;
mod interrupts;
mod manual;
mod mastra;
mod mcp;
mod recording;
mod registry;
mod run;
mod sandbox;
mod shared_store;
mod shell;
mod ship;
mod show;
mod stalls;
mod template;
mod tracing;
mod user;
mod workspaces;

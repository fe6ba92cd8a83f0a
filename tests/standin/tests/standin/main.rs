//! The stand-in keeps the real service's traps, as seen from a bare socket.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod binary;
mod control;
mod faults;
mod files;
mod processes;
mod wire;

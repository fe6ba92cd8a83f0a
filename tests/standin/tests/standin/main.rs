//! The stand-in keeps the real service's traps, as seen from a bare socket.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod binary;
mod control;
mod copies;
mod engine;
mod faults;
mod files;
mod network;
mod pausing;
mod ports;
mod processes;
mod volumes;
mod wire;

//! The first process of a local sandbox.
//!
//! The host starts it in the sandbox's state folder, with a socket as stdin.
//! Stdout and stderr are files that it only keeps open: their locks tell other
//! processes that the state folder and the base layer are in use.
//!
//! It has one thread, and never waits for a process of the sandbox, which is hostile.

#![cfg(local_sandboxes)]

mod codec;
mod isolate;
mod job;
mod mounts;
mod peer;
mod protocol;
mod server;
mod spawn;
mod sys;
mod tree;

use std::{
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
};

use protocol::{Launch, Reply};
use server::Server;

/// Builds the sandbox that stdin describes, and serves it until it expires.
pub fn main() -> io::Result<()> {
    sys::forget_parent()?;
    let mut host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut frame = Vec::new();
    host.read_to_end(&mut frame)?;
    let launch: Launch = codec::decode(&frame)?;

    let server = match isolate::enter(&launch) {
        Ok(Some(inside)) => Server::new(launch, inside)?,
        Ok(None) => return Ok(()),
        Err(refusal) => return host.write_all(&codec::encode(&refusal)),
    };
    sys::send_with(&host, &codec::encode(&Reply::Done), &sys::own_pidfd()?)?;
    drop(host);
    server.run()
}

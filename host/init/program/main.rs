//! The first process of a sandbox. What differs in a container is in [`container`].
//!
//! For a local sandbox, the host starts it in the sandbox's state folder, with a socket as stdin.
//! Stdout and stderr are files that it keeps open: their locks tell other processes
//! that the state folder and the base layer are in use. It writes its [`life`] to stdout.
//!
//! It has one thread, and never waits long for a process of the sandbox, which is hostile.

#![cfg(runs_init)]
#![allow(missing_docs, reason = "most fields of a message need no more than their names")]

#[path = "../src/accounts.rs"]
pub mod accounts;
mod adapt;
mod caps;
mod capture;
#[path = "../src/codec.rs"]
pub mod codec;
mod container;
#[path = "../src/container.rs"]
pub mod container_launch;
mod copy;
mod erase;
mod files;
mod freezer;
mod ids;
mod index;
mod isolate;
mod job;
#[path = "../src/life.rs"]
pub mod life;
mod mounts;
mod overwrite;
mod peer;
mod procfs;
#[path = "../src/protocol.rs"]
pub mod protocol;
mod readiness;
#[path = "../src/relay.rs"]
pub mod relay;
mod resolver;
#[path = "../src/seccomp/mod.rs"]
pub mod seccomp;
mod server;
#[path = "../src/sockets.rs"]
pub mod sockets;
mod spawn;
mod supervisor;
mod sys;
mod tree;
mod unpack;

use std::{
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
};

use isolate::Step;
use protocol::{Reply, Task};
use server::Server;
use supervisor::Supervisor;
use sys::process;

/// In a container, the first argument says what to be. Otherwise it is the name of a folder.
pub fn main() -> io::Result<()> {
    match std::env::args_os().nth(1).as_ref().and_then(|role| role.to_str()) {
        Some("container") => container::run(),
        Some("relay") => container::relay::run(),
        Some("files") => files::run(),
        _ => run_task(),
    }
}

/// Does the task that stdin describes: serves a sandbox until it stops or ends, or works on its files.
fn run_task() -> io::Result<()> {
    process::detach_from_parent()?;
    let mut host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut frame = Vec::new();
    host.read_to_end(&mut frame)?;
    let (launch, life) = match codec::decode(&frame)? {
        Task::Launch { launch, life } => (launch, life),
        Task::Merge { order } => return answer(host, copy::run(&order)),
        Task::Capture { order } => return answer(host, capture::run(&order)),
        Task::Overwrite => return answer(host, overwrite::run().step("write the file")),
        Task::Unpack { order } => return answer(host, unpack::run(&order)),
        Task::Adapt { order } => return answer(host, adapt::run(&order)),
        Task::Erase { ids, name } => return answer(host, erase::run(ids, name.as_deref())),
    };

    let life_file = io::stdout().as_fd().try_clone_to_owned()?.into();
    let entered = isolate::enter(&launch).and_then(|inside| {
        let Some(inside) = inside else { return Ok(None) };
        Ok(Some((
            inside,
            Supervisor::new(life, Some(life_file)).step("write in its state folder")?,
        )))
    });
    let server = match entered {
        Ok(Some((inside, supervisor))) => {
            let filter =
                seccomp::filter(!launch.processors.is_empty(), launch.ids.others.is_some());
            Server::new(supervisor, filter, inside)?
        }
        Ok(None) => return Ok(()),
        Err(refusal) => return answer(host, Err(refusal)),
    };
    sys::sockets::send_with(&host, &codec::encode(&Reply::Done), &process::own_pidfd()?)?;
    drop(host);
    server.run().map(drop)
}

fn answer(mut host: UnixStream, outcome: Result<(), Reply>) -> io::Result<()> {
    host.write_all(&codec::encode(&outcome.err().unwrap_or(Reply::Done)))
}

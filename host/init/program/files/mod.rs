//! Makes one file call in a container. It runs as a command, and so has a command's rights.

mod contents;
mod draft;
mod erase;
mod host;
mod listing;
#[allow(unreachable_pub, reason = "the library exports it")]
#[path = "../../src/files.rs"]
mod messages;
mod moving;
mod paths;
mod watch;

use std::{io, path::Path};

use self::{
    host::Host,
    messages::{Call, Order},
};
use crate::sys::abi;

pub(crate) fn run() -> io::Result<()> {
    abi::umask(0o022);
    let host = &mut Host::new()?;
    let Order { draft, call } = host.receive()?;
    let outcome = match call {
        Call::Read { paths, max_bytes } => return contents::read(host, &paths, max_bytes),
        Call::Write { count, syncs_new } => return contents::write(host, count, syncs_new, &draft),
        Call::Stat { path } => listing::stat(host, Path::new(&path)),
        Call::List { path, depth } => listing::list(host, Path::new(&path), depth),
        Call::Find { path, text } => listing::find(host, Path::new(&path), text.as_deref()),
        Call::MakeDir { path } => paths::make_dir(Path::new(&path)),
        Call::Rename { source, destination } => {
            moving::rename(Path::new(&source), Path::new(&destination), &draft)
        }
        Call::Remove { path, recursive } => erase::remove(Path::new(&path), recursive),
        Call::Chmod { path, mode } => {
            paths::find(Path::new(&path)).and_then(|file| paths::set_mode(&file, mode))
        }
        Call::Symlink { path, target } => paths::symlink(Path::new(&path), &target),
        Call::Watch { path, recursive } => watch::run(host, Path::new(&path), recursive),
    };
    host.conclude(outcome)?;
    host.flush()
}

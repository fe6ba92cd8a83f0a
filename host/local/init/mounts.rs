//! Builds the sandbox's file system, starting in its state folder.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::Path,
};

use crate::{
    isolate::Step,
    protocol::{Launch, Reply},
    sys,
};

const READ_ONLY: usize = 1;
const NO_SETUID: usize = 2;
const NO_DEVICES: usize = 4;
const NO_EXEC: usize = 8;
const REMOUNT: usize = 0x20;
const BIND: usize = 0x1000;
const ALL_PRIVATE: usize = 0x4_4000;

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("ptmx", "pts/ptmx"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];

/// The host's folders that the sandbox is made from, as mounts that need no path to reach.
pub(crate) struct HostFolders<'a> {
    layers: File,
    read_only: Vec<(&'a [u8], File)>,
}

impl<'a> HostFolders<'a> {
    pub(crate) fn open(launch: &'a Launch) -> Result<Self, Reply> {
        let layers = sys::read_only_tree(&launch.layers).step("mount the base layer")?;
        let read_only =
            launch.read_only.iter().map(|path| Ok((&**path, sys::read_only_tree(path)?)));
        let read_only = read_only.collect::<io::Result<_>>().step("open a read-only folder")?;
        Ok(Self { layers, read_only })
    }

    /// Assembles the new root and moves into it. Nothing else of the host stays mounted.
    pub(crate) fn become_root(self) -> Result<(), Reply> {
        sys::mount("", "/", c"", ALL_PRIVATE, "").step("make the mounts private")?;
        mount_root(&self.layers).step("mount the overlay for /")?;
        mount_usr().step("mount /usr")?;
        mount_dev().step("mount /dev")?;
        mount_proc().step("mount /proc")?;
        env::set_current_dir("root").and_then(|()| sys::pivot_here()).step("change the root")?;
        // Only now, so that links on the way resolve inside the sandbox.
        self.read_only.iter().try_for_each(|(path, tree)| {
            fs::create_dir_all(OsStr::from_bytes(path))
                .and_then(|()| sys::attach_tree(tree, path))
                .step("mount a read-only folder")
        })
    }
}

fn mount_root(layers: &File) -> io::Result<()> {
    fs::create_dir("layers")?;
    fs::create_dir("root")?;
    sys::attach_tree(layers, b"layers")?;
    overlay("root", "layers/root", "root")
}

fn mount_usr() -> io::Result<()> {
    match overlay("usr", "layers/usr:/usr", "root/usr") {
        // A folder with mounts inside it, as on WSL, cannot be a layer.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            sys::attach_tree(&sys::read_only_tree(b"/usr")?, b"root/usr")
        }
        result => result,
    }
}

fn overlay(name: &str, lower: &str, target: &str) -> io::Result<()> {
    let (upper, work) = (format!("{name}.upper"), format!("{name}.work"));
    fs::create_dir(&upper)?;
    fs::create_dir(&work)?;
    // Without `volatile`, the end of a sandbox would flush the host's whole disk.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    sys::mount("overlay", target, c"overlay", NO_SETUID | NO_DEVICES, &options)
}

fn mount_dev() -> io::Result<()> {
    sys::mount("tmpfs", "root/dev", c"tmpfs", NO_SETUID | NO_EXEC, "mode=755")?;
    for device in DEVICES {
        let target = format!("root/dev/{device}");
        File::create(&target)?;
        sys::mount(&format!("/dev/{device}"), &target, c"", BIND, "")?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, format!("root/dev/{name}"))?;
    }
    fs::create_dir("root/dev/pts")?;
    fs::create_dir("root/dev/shm")?;
    // The cap keeps one sandbox from taking all of the host's terminals.
    let terminals = "newinstance,ptmxmode=666,mode=620,max=256";
    sys::mount("devpts", "root/dev/pts", c"devpts", NO_SETUID | NO_EXEC, terminals)?;
    sys::mount("tmpfs", "root/dev/shm", c"tmpfs", NO_SETUID | NO_DEVICES, "mode=1777")?;
    // The init opens files here, so they must stay what they are.
    sys::mount("", "root/dev", c"", REMOUNT | BIND | READ_ONLY | NO_SETUID | NO_EXEC, "")
}

fn mount_proc() -> io::Result<()> {
    sys::mount("proc", "root/proc", c"proc", NO_SETUID | NO_DEVICES | NO_EXEC, "")?;
    // Keyrings have no namespace, and this file names the host user's keys.
    let keys = "root/proc/keys";
    if Path::new(keys).exists() { sys::mount("/dev/null", keys, c"", BIND, "") } else { Ok(()) }
}

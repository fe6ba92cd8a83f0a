//! Builds the sandbox's file system, starting in its state folder.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{PermissionsExt, chown, symlink},
        },
    },
    path::{Path, PathBuf},
};

use crate::{
    isolate::{self, Step},
    protocol::{HIDDEN, Launch, MOUNT_VOLUME, Reply, Stack, UPPERS, WORKS},
    sys::{
        abi::{MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_PRIVATE, MS_RDONLY, MS_REC, MS_REMOUNT},
        files,
        mounts::{attach_tree, clone_tree, mount, pivot_root_here},
    },
};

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
    /// An image has none.
    base: Option<File>,
    layers: Vec<File>,
    read_only: Vec<(&'a Path, File)>,
    volumes: Vec<(&'a Path, File)>,
    durable: bool,
    has_owners: bool,
}

impl<'a> HostFolders<'a> {
    pub(crate) fn open(launch: &'a Launch) -> Result<Self, Reply> {
        let base = launch.base.as_ref().map(|base| clone_tree(base, true));
        let layers = launch.layers.iter().map(|layer| clone_tree(layer, true));
        let read_only = launch
            .read_only
            .iter()
            .map(|folder| Ok((Path::new(OsStr::from_bytes(folder)), clone_tree(folder, true)?)));
        let volumes = launch.volumes.iter();
        let volumes = volumes.map(|(from, to)| Ok((Path::new(to), clone_tree(from, false)?)));
        Ok(Self {
            base: base.transpose().step("mount the base layer")?,
            layers: layers.collect::<io::Result<_>>().step("open a snapshot")?,
            read_only: read_only.collect::<io::Result<_>>().step("open a read-only folder")?,
            volumes: volumes.collect::<io::Result<_>>().step("open a volume")?,
            durable: launch.durable,
            has_owners: launch.ids.others.is_some(),
        })
    }

    /// Assembles the new root and moves into it. Nothing else of the host stays mounted.
    ///
    /// Returns the folders that hold what the sandbox writes, and those of its volumes.
    pub(crate) fn become_root(self, memory_bytes: Option<u64>) -> Result<[Vec<File>; 2], Reply> {
        self.mount_root().step("mount the overlay for /")?;
        self.check_mount_points().step("find its mount points")?;
        self.mount_usr().step("mount /usr")?;
        mount_dev(memory_bytes).step("mount /dev")?;
        mount_proc().step("mount /proc")?;
        let uppers =
            UPPERS.iter().map(File::open).collect::<io::Result<_>>().step("open its layers")?;
        env::set_current_dir("root").and_then(|()| pivot_root_here()).step("change the root")?;
        // Only now, so that links on the way resolve inside the sandbox.
        attach_inside(&self.read_only).step("mount a read-only folder")?;
        attach_inside(&self.volumes).step(MOUNT_VOLUME)?;
        Ok([uppers, self.volumes.into_iter().map(|(_, volume)| volume).collect()])
    }

    fn mount_root(&self) -> io::Result<()> {
        mount("", "/", c"", MS_REC | MS_PRIVATE, "")?;
        self.base.iter().try_for_each(|base| attach(base, "base"))?;
        for (number, layer) in self.layers.iter().enumerate() {
            attach(layer, &number.to_string())?;
        }
        fs::create_dir_all("root")?;
        if !Path::new(UPPERS[0]).exists() {
            fs::create_dir(UPPERS[0])?;
            fs::set_permissions(UPPERS[0], Permissions::from_mode(0o755))?;
            if self.has_owners {
                chown(UPPERS[0], Some(0), Some(0))?;
            }
        }
        // An overlay needs something below it, and the mount point is still empty.
        let bottom = if self.base.is_some() { "base/root" } else { "root" };
        let is_needed = self.base.is_some() || self.layers.is_empty();
        self.overlay(UPPERS[0], WORKS[0], is_needed.then_some(bottom), "root")
    }

    /// They are mounted on while links still lead to the host, and the layers are not ours.
    fn check_mount_points(&self) -> io::Result<()> {
        let usr = self.base.as_ref().map(|_| "root/usr");
        for folder in ["root/dev", "root/proc"].into_iter().chain(usr) {
            if !fs::symlink_metadata(folder)?.is_dir() {
                return Err(io::ErrorKind::NotADirectory.into());
            }
        }
        Ok(())
    }

    fn mount_usr(&self) -> io::Result<()> {
        fs::create_dir_all(UPPERS[1])?;
        if self.base.is_none() {
            return Ok(());
        }
        match self.overlay(UPPERS[1], WORKS[1], Some("base/usr:/usr"), "root/usr") {
            // A folder with mounts inside it, as on WSL, cannot be a layer.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                attach(&clone_tree(b"/usr", true)?, "root/usr")?;
                cover_hidden()
            }
            result => result,
        }
    }

    fn overlay(&self, upper: &str, work: &str, base: Option<&str>, target: &str) -> io::Result<()> {
        fs::create_dir(work)?;
        let layers = (0..self.layers.len()).map(|number| format!("{number}/{upper}"));
        let lower = layers.chain(base.map(Into::into)).collect::<Vec<_>>().join(":");
        // With `volatile` a sync does nothing, and the unmount doesn't flush the host's whole disk.
        let volatile = if self.durable { "" } else { ",volatile" };
        // An index would tie the upper layer to this base, which a resume may find replaced.
        let options = format!(
            "lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off{volatile}"
        );
        // With separate users, setuid gives no more than the sandbox's own root.
        let flags = if self.has_owners { MS_NODEV } else { MS_NODEV | MS_NOSUID };
        mount("overlay", target, c"overlay", flags, &options)
    }
}

/// Makes the layers below the root of this process, with the working folder's layer on top.
pub(crate) fn enter_new_layer(order: &Stack) -> Result<(), Reply> {
    let open = || {
        let layers = order.below.iter().map(|layer| clone_tree(layer, true));
        layers.collect::<io::Result<_>>().step("open the layers below")
    };
    let folders = HostFolders {
        base: None,
        layers: isolate::as_copier(order.ids, open)?,
        read_only: Vec::new(),
        volumes: Vec::new(),
        durable: false,
        has_owners: order.ids.others.is_some(),
    };
    folders.mount_root().step("mount the overlay for /")?;
    env::set_current_dir("root").and_then(|()| pivot_root_here()).step("change the root")
}

/// Hides what the base's layer would, for a `/usr` that is no overlay.
fn cover_hidden() -> io::Result<()> {
    let list = fs::read(Path::new("base").join(HIDDEN))?;
    for path in list.split(|&byte| byte == 0).filter(|path| !path.is_empty()) {
        let path = Path::new("root/usr").join(OsStr::from_bytes(path));
        let target = path.to_str().ok_or(io::ErrorKind::InvalidFilename)?;
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() => mount("tmpfs", target, c"tmpfs", MS_RDONLY, "mode=755")?,
            Ok(found) if found.is_file() => mount("/dev/null", target, c"", MS_BIND, "")?,
            _ => {}
        }
    }
    Ok(())
}

fn attach(tree: &File, folder: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    attach_tree(tree, &files::open_folder(folder)?)
}

/// A snapshot may have left links on the way, and another sandbox may be changing a volume.
fn attach_inside(trees: &[(&Path, File)]) -> io::Result<()> {
    let path_of = |folder: &File| PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    for (path, tree) in trees {
        let (mut reached, mut folder) = (PathBuf::new(), files::open_folder("")?);
        for name in *path {
            reached.push(name);
            folder = files::open_folder(&reached).or_else(|_| {
                fs::create_dir(path_of(&folder).join(name))?;
                files::open_folder(&reached)
            })?;
        }
        // The init trusts what it finds in these.
        let real = fs::read_link(path_of(&folder))?;
        if real.parent().is_none() || real.starts_with("/proc") || real.starts_with("/dev") {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        attach_tree(tree, &folder)?;
    }
    Ok(())
}

fn mount_dev(memory_bytes: Option<u64>) -> io::Result<()> {
    mount("tmpfs", "root/dev", c"tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755")?;
    for device in DEVICES {
        let target = format!("root/dev/{device}");
        File::create(&target)?;
        mount(&format!("/dev/{device}"), &target, c"", MS_BIND, "")?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, format!("root/dev/{name}"))?;
    }
    fs::create_dir("root/dev/pts")?;
    fs::create_dir("root/dev/shm")?;
    // The cap keeps one sandbox from taking all of the host's terminals.
    let terminals = "newinstance,ptmxmode=666,mode=620,max=256";
    mount("devpts", "root/dev/pts", c"devpts", MS_NOSUID | MS_NOEXEC, terminals)?;
    // No kill frees these files, so they must leave room for the command that removes them.
    let size = memory_bytes.map(|most| format!(",size={},nr_inodes={}", most / 2, most >> 13));
    let options = format!("mode=1777{}", size.unwrap_or_default());
    mount("tmpfs", "root/dev/shm", c"tmpfs", MS_NOSUID | MS_NODEV, &options)?;
    // The init opens files here, so they must stay what they are.
    mount("", "root/dev", c"", MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NOEXEC, "")
}

fn mount_proc() -> io::Result<()> {
    mount("proc", "root/proc", c"proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "")?;
    // Keyrings have no namespace, and this file names the host user's keys.
    let keys = "root/proc/keys";
    if Path::new(keys).exists() { mount("/dev/null", keys, c"", MS_BIND, "") } else { Ok(()) }
}

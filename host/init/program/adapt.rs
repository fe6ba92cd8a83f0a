//! Gives an image what every sandbox has: `user`, its home, mount points, and a way to be root.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::symlink,
    path::Path,
};

use crate::{
    isolate::Step,
    protocol::{RESOLV_CONF, Reply, Stack, USER_ID},
    unpack::{NewLayer, is_folder},
};

const ROOT: (u32, u32) = (0, 0);
const MAX_ACCOUNT_BYTES: u64 = 4 << 20;
/// The sandbox's limits are not PAM's to reset, and the kernel's audit log is not its to write.
const SUDOERS: &str =
    "user ALL=(ALL:ALL) NOPASSWD: ALL\nDefaults !pam_session, !fqdn, !log_allowed\n";

const NAME_FILES: [(&str, &str); 3] = [
    ("/etc/hostname", "sandbox\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
    ("/etc/resolv.conf", RESOLV_CONF),
];
const STEP: &str = "add `user` and its settings";

pub(crate) fn run(order: &Stack) -> Result<(), Reply> {
    let layer = NewLayer::enter(order)?;
    add_all(&layer).step(STEP)?;
    NAME_FILES.iter().try_for_each(|(path, text)| write(&layer, path, text, 0o644)).step(STEP)
}

/// At each start of a container, since the engine then writes its own names.
pub(crate) fn container(needs_user: bool) -> Result<(), Reply> {
    let layer = NewLayer::at_root(true);
    if needs_user {
        add_all(&layer).step(STEP)?;
    }
    for (path, text) in NAME_FILES {
        // The engine's are mounted, and so can't be replaced.
        let is_file = fs::symlink_metadata(path).is_ok_and(|found| found.is_file());
        if is_file { fs::write(path, text) } else { write(&layer, path, text, 0o644) }
            .step(STEP)?;
    }
    Ok(())
}

fn add_all(layer: &NewLayer) -> io::Result<()> {
    add_folders(layer).and_then(|()| add_user(layer)).and_then(|()| add_settings(layer))
}

fn add_folders(layer: &NewLayer) -> io::Result<()> {
    let folders = [
        ("/dev", 0o755),
        ("/proc", 0o555),
        ("/etc", 0o755),
        ("/root", 0o700),
        ("/tmp", 0o1777),
        ("/home/user", 0o755),
    ];
    for (path, mode) in folders.map(|(path, mode)| (Path::new(path), mode)) {
        // A mount must not follow a link.
        let is_mount_point = path == "/dev" || path == "/proc";
        if !(if is_mount_point { is_folder(path) } else { path.is_dir() }) {
            layer.replace(path, |path| fs::create_dir(path))?;
            layer.give(path, ROOT, Some(mode))?;
        }
    }
    layer.give("/home/user/.".as_ref(), (USER_ID, USER_ID), None)
}

fn add_user(layer: &NewLayer) -> io::Result<()> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let user = format!("user:*:{USER_ID}:{USER_ID}:user:/home/user:{shell}");
    add_line(layer, "/etc/passwd", &format!("root:*:0:0:root:/root:{shell}"), &user)?;
    add_line(layer, "/etc/group", "root:x:0:", &format!("user:x:{USER_ID}:"))
}

/// Puts `user` before any other name for its id, such as `node`, so that it is the one that shows.
fn add_line(layer: &NewLayer, path: &str, root: &str, user: &str) -> io::Result<()> {
    let mut bytes = Vec::new();
    if Path::new(path).is_file() {
        File::open(path)?.take(MAX_ACCOUNT_BYTES).read_to_end(&mut bytes)?;
    }
    let (text, id) = (String::from_utf8_lossy(&bytes), USER_ID.to_string());
    let others = text.lines().filter(|line| !line.starts_with("user:"));
    let (after, mut lines): (Vec<_>, _) = others.partition(|it| it.split(':').nth(2) == Some(&id));
    if !lines.iter().any(|line| line.starts_with("root:")) {
        lines.insert(0, root);
    }
    lines.extend([user].into_iter().chain(after).chain([""]));
    write(layer, path, &lines.join("\n"), 0o644)
}

fn add_settings(layer: &NewLayer) -> io::Result<()> {
    layer.replace("/etc/mtab".as_ref(), |path| symlink("/proc/self/mounts", path))?;
    layer.give("/etc/mtab".as_ref(), ROOT, None)?;
    if layer.has_owners {
        return write(layer, "/etc/sudoers.d/sandplug", SUDOERS, 0o440);
    }

    // With one uid, `user` already owns every file, and only has to be believed.
    if Path::new("/usr/bin/sudo").exists() {
        write(layer, "/usr/local/bin/sudo", include_str!("sudo.sh"), 0o755)?;
    }
    if Path::new("/etc/apt").is_dir() {
        write(layer, "/etc/apt/apt.conf.d/00sandplug", "APT::Sandbox::User \"root\";\n", 0o644)?;
        write(layer, "/etc/dpkg/dpkg.cfg.d/sandplug", "force-not-root\n", 0o644)?;
    }
    Ok(())
}

fn write(layer: &NewLayer, path: &str, text: &str, mode: u32) -> io::Result<()> {
    layer.replace(path.as_ref(), |path| File::create_new(path))?.write_all(text.as_bytes())?;
    layer.give(path.as_ref(), ROOT, Some(mode))
}

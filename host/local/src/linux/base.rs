//! The lower layers that all sandboxes share: `root`, and `usr`, which lies on the host's `/usr`.
//!
//! They are built once, and again when the host's software changes. Running sandboxes need
//! them, so they lie in the state folder and not in the cache.

use std::{
    fs::{self, File, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, XattrFlags, mknodat, setxattr},
    io::Errno,
};
use sandplug_sandbox::{Home, unless_missing};

use super::{
    durability::sync_disk,
    erase::erase_path,
    hidden,
    protocol::{HIDDEN, RESOLV_CONF, USER_ID},
    store::create_private,
};

/// Changes with what the layers hold.
const FORMAT: u32 = 4;
/// Every init holds a shared lock on this file of its layers.
const IN_USE: &str = "in-use";

/// Links into `/usr` on most systems, and folders of their own on the rest.
pub(super) const SYSTEM_FOLDERS: [&str; 5] = ["/bin", "/sbin", "/lib", "/lib32", "/lib64"];

const FOLDERS: &str = "dev etc etc/profile.d home home/user mnt opt proc root run srv sys usr \
                       var var/cache var/lib var/log";

/// What programs need of `/etc`. Nothing here names the host or holds a credential.
const FROM_ETC: &str = "alternatives ca-certificates/extracted crypto-policies debian_version \
                        fonts inputrc ld.so.cache ld.so.conf ld.so.conf.d magic matplotlibrc \
                        mime.types os-release pki/ca-trust/extracted pki/tls/cert.pem protocols \
                        services shells ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo";
/// Likewise, for names in `/etc` that end in a version.
const FROM_ETC_BY_PREFIX: [&str; 2] = ["java-", "python3"];

/// Where installers write: `*` ends a prefix, and each folder on the way is included.
///
/// The sandbox can write only in folders that its own uid owns, so the `usr` layer
/// repeats these, empty. Repeating all of `/usr` would take seconds.
const WRITABLE_IN_USR: [&str; 5] = [
    "*/*",
    "local/*/*",
    "lib/python*/*-packages",
    "local/lib/python*/*-packages",
    "share/man/man*",
];

pub(super) struct Base {
    pub(super) path: PathBuf,
    pub(super) lock: File,
}

impl Base {
    /// Finds or builds the layers. `owner` is the sandboxes' host uid, unless that is ours.
    pub(super) fn obtain(home: &Home, owner: Option<u32>) -> io::Result<Self> {
        let bases = home.state().join("local-base");
        let path = bases.join(format!("base-{FORMAT}-{:016x}", fingerprint(owner)));
        if let Some(base) = Self::hold(&path)? {
            return Ok(base);
        }
        create_private(&bases)?;
        let builders = File::open(&bases)?;
        builders.lock()?;
        if !path.join(IN_USE).exists() {
            remove_unused(&bases)?;
            Builder { owner }.build(&path)?;
        }
        Self::hold(&path)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn hold(path: &Path) -> io::Result<Option<Self>> {
        let Some(lock) = unless_missing(File::open(path.join(IN_USE)))? else { return Ok(None) };
        lock.lock_shared()?;
        let removed = lock.metadata()?.nlink() == 0;
        if removed { Ok(None) } else { Ok(Some(Self { path: path.canonicalize()?, lock })) }
    }
}

/// Changes when software is installed or removed.
fn fingerprint(owner: Option<u32>) -> u64 {
    let witnesses = "/usr /usr/bin /usr/lib /usr/share /usr/local /etc/alternatives /etc/ld.so.cache /etc/ssl/certs";
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), owner).hash(&mut hasher);
    // A program there may have gained a file of settings, which must be hidden.
    let installed = names_in(Path::new("/usr/local")).map(|name| format!("/usr/local/{name}"));
    for path in witnesses.split(' ').map(String::from).chain(installed) {
        fs::metadata(path).and_then(|metadata| metadata.modified()).ok().hash(&mut hasher);
    }
    hasher.finish()
}

/// Removes outdated layers that no sandbox uses, and half-built ones.
fn remove_unused(bases: &Path) -> io::Result<()> {
    for entry in fs::read_dir(bases)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b"base-") {
            continue;
        }
        let in_use = entry.path().join(IN_USE);
        let lock = unless_missing(File::open(&in_use))?;
        if lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()) {
            unless_missing(fs::remove_file(in_use))?;
            erase_path(&entry.path())?;
        }
    }
    Ok(())
}

struct Builder {
    owner: Option<u32>,
}

impl Builder {
    fn build(&self, base: &Path) -> io::Result<()> {
        self.folder(base)?;
        self.build_root(&base.join("root"))?;
        let usr = base.join("usr");
        self.folder(&usr)?;
        for pattern in WRITABLE_IN_USR {
            self.repeat_folders(Path::new("/usr"), &usr, pattern)?;
        }
        let mut list = Vec::new();
        for path in hidden::in_usr() {
            self.hide(&Path::new("/usr").join(&path), &usr.join(&path))?;
            list.extend(path.as_os_str().as_encoded_bytes().iter().chain(b"\0"));
        }
        fs::write(base.join(HIDDEN), list).and_then(|()| self.adopt(&base.join(HIDDEN), 0o644))?;
        // Last, since it also says that the layers are whole.
        sync_disk(base)?;
        File::create(base.join(IN_USE)).map(drop)
    }

    /// Makes `path` cover the host's entry: a folder as an empty one, so that installers find it.
    fn hide(&self, hosts: &Path, path: &Path) -> io::Result<()> {
        erase_path(path)?;
        path.parent().map_or(Ok(()), |parent| self.folder(parent))?;
        if is_public_folder(hosts) {
            self.folder(path)?;
            match setxattr(path, "user.overlay.opaque", b"y", XattrFlags::empty()) {
                // As on a tmpfs before Linux 6.6.
                Err(Errno::NOTSUP) => fs::remove_dir(path)?,
                marked => return Ok(marked?),
            }
        }
        // To an overlay, the device 0:0 stands for a removed entry.
        Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    fn build_root(&self, root: &Path) -> io::Result<()> {
        for folder in FOLDERS.split(' ') {
            self.folder(&root.join(folder))?;
        }
        for folder in ["tmp", "var/tmp"] {
            self.folder(&root.join(folder))?;
            self.adopt(&root.join(folder), 0o1777)?;
        }
        for folder in SYSTEM_FOLDERS {
            if let Ok(target) = fs::read_link(folder) {
                self.link(&target, &root.join(folder.trim_start_matches('/')))?;
            }
        }

        let (host_etc, etc) = (Path::new("/etc"), root.join("etc"));
        let mut names: Vec<_> = FROM_ETC.split(' ').map(String::from).collect();
        names.extend(
            names_in(host_etc)
                .filter(|name| FROM_ETC_BY_PREFIX.iter().any(|prefix| name.starts_with(prefix))),
        );
        for name in names {
            self.copy(&host_etc.join(&name), &etc.join(&name))?;
        }
        self.link(Path::new("/proc/self/mounts"), &etc.join("mtab"))?;
        own_etc().iter().try_for_each(|(name, text)| {
            fs::write(etc.join(name), text).and_then(|()| self.adopt(&etc.join(name), 0o644))
        })
    }

    /// Copies only what every user of the host may read.
    fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let Ok(metadata) = fs::symlink_metadata(from) else { return Ok(()) };
        to.parent().map_or(Ok(()), |parent| self.folder(parent))?;
        if metadata.is_symlink() {
            let target = fs::read_link(from)?;
            // Manual pages are most of `alternatives`.
            if target.starts_with("/usr/share") && target.extension().is_some_and(|e| e == "gz") {
                return Ok(());
            }
            self.link(&target, to)
        } else if metadata.is_file() && metadata.mode() & 0o004 != 0 {
            fs::copy(from, to).and_then(|_| self.adopt(to, 0o644))
        } else if is_public_folder(from) {
            self.folder(to)?;
            names_in(from).try_for_each(|name| self.copy(&from.join(&name), &to.join(&name)))
        } else {
            Ok(())
        }
    }

    fn repeat_folders(&self, from: &Path, to: &Path, pattern: &str) -> io::Result<()> {
        let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
        let matches = |name: &String| match first.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => name == first,
        };
        for name in names_in(from).filter(matches) {
            let (from, to) = (from.join(&name), to.join(&name));
            if is_public_folder(&from) {
                self.folder(&to)?;
                if !rest.is_empty() {
                    self.repeat_folders(&from, &to, rest)?;
                }
            }
        }
        Ok(())
    }

    fn folder(&self, path: &Path) -> io::Result<()> {
        if path.exists() {
            return Ok(());
        }
        path.parent().map_or(Ok(()), |parent| self.folder(parent))?;
        fs::create_dir(path).and_then(|()| self.adopt(path, 0o755))
    }

    fn link(&self, target: &Path, path: &Path) -> io::Result<()> {
        symlink(target, path).and_then(|()| lchown(path, self.owner, self.owner))
    }

    fn adopt(&self, path: &Path, mode: u32) -> io::Result<()> {
        // The group too: a folder of the host may pass on one that the sandbox cannot map.
        let group = self.owner.unwrap_or_else(|| rustix::process::getegid().as_raw());
        lchown(path, self.owner, Some(group))?;
        fs::set_permissions(path, Permissions::from_mode(mode))
    }
}

/// The files of `/etc` that describe the sandbox, not the host.
fn own_etc() -> [(&'static str, String); 8] {
    let passwd = format!(
        "root:x:0:0:root:/root:/bin/bash\n\
         user:x:{USER_ID}:{USER_ID}:user:/home/user:/bin/bash\n\
         nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    );
    let profile = "for script in /etc/profile.d/*.sh; do\n  \
                   if [ -r \"$script\" ]; then . \"$script\"; fi\ndone\nunset script\n";
    [
        ("passwd", passwd),
        ("group", format!("root:x:0:\nuser:x:{USER_ID}:\nnogroup:x:65534:\n")),
        ("hostname", "sandbox\n".into()),
        ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into()),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
        ("resolv.conf", RESOLV_CONF.into()),
        ("profile", profile.into()),
        ("bash.bashrc", "PS1='\\u@\\h:\\w\\$ '\n".into()),
    ]
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn is_public_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir() && found.mode() & 0o005 == 0o005)
}

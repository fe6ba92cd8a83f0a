//! A Debian image for tests, made from the packages that are installed on this machine.
//!
//! That takes seconds and no network. Only the packages' own files go in, and `apt` in it knows
//! of no source and of no installed package.

use std::{
    collections::{BTreeMap, BTreeSet},
    env::consts::ARCH,
    fs::{self, File},
    io::{self, BufWriter},
    path::{Path, PathBuf},
    process::Command,
};

use sandplug_test_guests::target_dir;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

const SMALL: &str = "adduser apt base-files bash coreutils curl dash debianutils diffutils \
    findutils git grep gzip hostname libc-bin mawk ncurses-base passwd perl-base procps python3 \
    sed sudo tar util-linux";
const MORE: &str = "python3-matplotlib python3-pandas python3-pylsp python3-setuptools scrot \
    websockify x11vnc xdotool xfonts-base xterm xvfb";
/// Large, and needed by nothing that the tests run. Their dependencies are left out too.
const LEFT_OUT: &str = "debconf g++ gcc git-man libboost-dev libgl1-mesa-dri libjs-jquery-ui \
    liberror-perl libopenblas-dev perl python3-dev python3-pythran python3-scipy python3-sympy";
const LEFT_OUT_FOLDERS: [&str; 4] =
    ["/usr/share/doc", "/usr/share/info", "/usr/share/locale", "/usr/share/man"];
/// What the packages' scripts write when they are installed. Folders go in whole.
const GENERATED: &str = "/bin /sbin /lib /lib64 /etc/nsswitch.conf /etc/pam.d /etc/profile \
    /etc/ssl/certs/ca-certificates.crt /usr/share/fonts/X11/misc";
const WRITTEN: [(&str, u32, &str); 4] = [
    (
        "etc/passwd",
        0o644,
        "root:x:0:0::/root:/bin/bash\n_apt:x:42:65534::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n",
    ),
    ("etc/group", 0o644, "root:x:0:\ntty:x:5:\nshadow:x:42:\nnogroup:x:65534:\n"),
    ("etc/shadow", 0o640, "root:*:19000::::::\n_apt:*:19000::::::\nnobody:*:19000::::::\n"),
    ("var/lib/dpkg/status", 0o644, ""),
];

/// The image that stands for `base`. It is made once, and kept in `target`.
#[derive(Clone, Debug)]
pub struct BaseImage {
    /// Its name on an engine. The tag changes with its contents.
    pub reference: String,
    /// Its one layer.
    pub tar: PathBuf,
}

impl BaseImage {
    /// With bash, the usual tools, apt, curl, git, Python and sudo.
    pub fn small() -> Self {
        Self::cached("small", &packages(false)).unwrap()
    }

    /// Also with pandas, matplotlib, pylsp and the desktop's programs.
    pub fn full() -> Self {
        Self::cached("full", &packages(true)).unwrap()
    }

    /// A script that succeeds on a machine that has the packages.
    pub(super) fn probe(is_full: bool) -> String {
        format!("dpkg-query --listfiles {} >/dev/null", packages(is_full))
    }

    fn cached(name: &str, wanted: &str) -> io::Result<Self> {
        let packages = with_dependencies(wanted)?;
        let recipe = format!("{packages:?}{}", include_str!("image.rs"));
        let tag = format!("{name}-{:.12}", hex::encode(Sha256::digest(recipe)));
        let folder = target_dir().join("toolchains/base-image").join(name);
        let tar = folder.join(format!("{tag}.tar"));
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        if !tar.exists() {
            fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder))?;
            write_archive(&files_of(packages.keys())?, &folder.join("new"))?;
            fs::rename(folder.join("new"), &tar)?;
        }
        Ok(Self { reference: format!("localhost/test-base:{tag}"), tar })
    }
}

fn packages(is_full: bool) -> String {
    if is_full { format!("{SMALL} {MORE}") } else { SMALL.into() }
}

fn dpkg_query<'a>(args: impl IntoIterator<Item = &'a str>) -> io::Result<String> {
    let output = Command::new("dpkg-query").args(args).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The name and the version of each.
fn with_dependencies(wanted: &str) -> io::Result<BTreeMap<String, String>> {
    let format =
        "${db:Status-Status};${Package};${Version};${Provides};${Pre-Depends},${Depends}\n";
    let listed = dpkg_query(["--show", "--showformat", format])?;
    let bare = |it: &str| it.trim().split([' ', ':']).next().unwrap_or_default().to_owned();
    let mut installed = BTreeMap::new();
    for line in listed.lines() {
        if let ["installed", name, version, provides, needs] = *line.split(';').collect::<Vec<_>>()
        {
            installed.insert(name.to_owned(), (name, version, needs));
            for alias in provides.split(',').filter(|it| !it.is_empty()) {
                installed.entry(bare(alias)).or_insert((name, version, needs));
            }
        }
    }
    let (mut found, mut queue) = (BTreeMap::new(), wanted.split(' ').collect::<Vec<_>>());
    while let Some(choices) = queue.pop() {
        if let Some(&(name, version, needs)) =
            choices.split('|').find_map(|it| installed.get(&bare(it)))
            && !LEFT_OUT.split(' ').any(|it| it == name)
            && found.insert(name.into(), version.into()).is_none()
        {
            queue.extend(needs.split(','));
        }
    }
    Ok(found)
}

/// Sorted, so that each folder comes before what is in it.
fn files_of<'a>(packages: impl Iterator<Item = &'a String>) -> io::Result<BTreeSet<PathBuf>> {
    let listed = dpkg_query(["--listfiles"].into_iter().chain(packages.map(String::as_str)))?;
    let mut paths: Vec<_> =
        listed.lines().filter(|it| it.starts_with('/')).map(PathBuf::from).collect();
    for path in GENERATED.split(' ').map(Path::new) {
        paths.push(path.into());
        paths.extend(entries(path).filter(|_| !path.is_symlink()));
    }
    // Without its compiled files, Python takes seconds to start.
    let caches: Vec<_> = paths.iter().flat_map(|it| entries(&it.join("__pycache__"))).collect();
    let mut files: BTreeSet<_> =
        paths.iter().chain(&caches).filter_map(|it| real_place(it)).collect();
    files.retain(|file| !LEFT_OUT_FOLDERS.iter().any(|folder| file.starts_with(folder)));
    let with_folders = files.iter().flat_map(|file| file.ancestors().map(PathBuf::from));
    Ok(with_folders.filter(|path| path.parent().is_some()).collect())
}

/// Links that Debian makes through /etc/alternatives, such as `awk` and `libblas.so.3`.
///
/// This machine's choice may not be among `files`, so the target is then a file of the same name.
fn alternatives(files: &BTreeSet<PathBuf>) -> impl Iterator<Item = (PathBuf, &PathBuf)> {
    let folders = ["/usr/bin".into(), format!("/usr/lib/{ARCH}-linux-gnu")];
    folders.into_iter().flat_map(|folder| entries(folder.as_ref())).filter_map(|link| {
        link.read_link().ok().filter(|choice| choice.starts_with("/etc/alternatives"))?;
        let name = if link.ends_with("awk") { "mawk".as_ref() } else { link.file_name()? };
        let folder = link.parent()?;
        let is_namesake =
            |it: &&PathBuf| it.ends_with(name) && it.starts_with(folder) && it.is_file();
        let target =
            files.get(&link.canonicalize().ok()?).or_else(|| files.iter().find(is_namesake))?;
        Some((link, target))
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Where a file that exists is stored. Packages say `/bin` for what is in `/usr/bin`.
fn real_place(path: &Path) -> Option<PathBuf> {
    path.symlink_metadata().ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

fn write_archive(files: &BTreeSet<PathBuf>, to: &Path) -> io::Result<()> {
    let mut archive = Builder::new(BufWriter::new(File::create(to)?));
    archive.follow_symlinks(false);
    archive.sparse(false);
    for file in files {
        archive.append_path_with_name(file, file.strip_prefix("/").unwrap())?;
    }
    for (link, target) in alternatives(files) {
        let mut header = header(EntryType::Symlink, 0o777, 0);
        archive.append_link(&mut header, link.strip_prefix("/").unwrap(), target)?;
    }
    for (path, mode, text) in WRITTEN {
        archive.append_data(
            &mut header(EntryType::Regular, mode, text.len()),
            path,
            text.as_bytes(),
        )?;
    }
    archive.into_inner()?.into_inner()?;
    Ok(())
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}

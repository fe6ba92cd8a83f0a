//! A sandbox's caps on memory and disk, which its init enforces. Everything here blocks.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use sandplug_sandbox::{SandboxSpec, unless_missing};

use super::{
    codec::{self, Wire, record},
    durability::{is_durable, sync},
    launch::as_bytes,
    protocol::Caps,
    store::StateFolder,
};

const FILE: &str = "caps";
/// Holds the path of the sandbox's cgroup, so that any process can remove it.
const CGROUP: &str = "cgroup";

record! {
    #[derive(Clone, Copy, Default, PartialEq)]
    struct SizeCaps {
        memory_mib: Option<u32>,
        disk_mib: Option<u32>,
    }
}

impl SizeCaps {
    pub(super) fn of(spec: &SandboxSpec) -> Self {
        Self {
            memory_mib: spec.size.memory_mib.or(spec.max_size.memory_mib),
            disk_mib: spec.size.disk_mib.or(spec.max_size.disk_mib),
        }
    }

    pub(super) fn read(slot: &StateFolder) -> io::Result<Self> {
        let bytes = unless_missing(fs::read(slot.path.join(FILE)))?;
        bytes.map_or(Ok(Self::default()), |bytes| codec::from_stored(&bytes))
    }

    pub(super) fn write(self, slot: &StateFolder) -> io::Result<()> {
        if self == Self::default() {
            return Ok(());
        }
        let path = slot.path.join(FILE);
        fs::write(&path, codec::to_stored(&self))?;
        if is_durable(slot) { sync(&path) } else { Ok(()) }
    }

    /// For the sandbox's next init, with a new cgroup if this process may make one.
    pub(super) fn prepare(self, slot: &StateFolder) -> io::Result<Caps> {
        let [memory_bytes, disk_bytes] =
            [self.memory_mib, self.disk_mib].map(|size| size.map(|mib| u64::from(mib) << 20));
        let cgroup = memory_bytes.map(|bytes| make_cgroup(slot, bytes)).transpose()?.flatten();
        Ok(Caps { memory_bytes, disk_bytes, cgroup: cgroup.as_deref().map(as_bytes) })
    }
}

/// One beneath this process's own.
fn make_cgroup(slot: &StateFolder, bytes: u64) -> io::Result<Option<PathBuf>> {
    remove_cgroup(slot);
    let Some(path) = own_cgroup().map(|own| own.join(cgroup_name(slot))) else { return Ok(None) };
    fs::write(slot.path.join(CGROUP), path.as_os_str().as_bytes())?;
    let set = |name: &str, value: u64| {
        let mut file = fs::File::options().write(true).open(path.join(name))?;
        io::Write::write_all(&mut file, value.to_string().as_bytes())
    };
    let limit = || set("memory.limit_in_bytes", bytes).or_else(|_| set("memory.max", bytes));
    if fs::create_dir(&path).and_then(|()| limit()).is_err() {
        remove_cgroup(slot);
        return Ok(None);
    }
    // A kernel that counts no swap has neither.
    let _ = set("memory.memsw.limit_in_bytes", bytes).or_else(|_| set("memory.swap.max", 0));
    Ok(Some(path))
}

/// It can be removed only once its processes have ended.
pub(super) fn remove_cgroup(slot: &StateFolder) {
    let stored = fs::read(slot.path.join(CGROUP)).unwrap_or_default();
    let path = Path::new(OsStr::from_bytes(&stored));
    if path.ends_with(cgroup_name(slot)) {
        let _ = fs::remove_dir(path);
    }
}

fn cgroup_name(slot: &StateFolder) -> String {
    format!("sandplug-{}", slot.id)
}

/// Where the memory controller has this process: in version 1, or else in version 2.
fn own_cgroup() -> Option<PathBuf> {
    let text = fs::read_to_string("/proc/self/cgroup").ok()?;
    let after = |mark| text.lines().find_map(|line| Some(line.split_once(mark)?.1));
    let first = after(":memory:/").map(|path| Path::new("/sys/fs/cgroup/memory").join(path));
    let own = first.or_else(|| after("0::/").map(|path| Path::new("/sys/fs/cgroup").join(path)))?;
    // In a container, the path may not be that of the mount.
    let (members, pid) = (fs::read_to_string(own.join("cgroup.procs")).ok()?, std::process::id());
    members.lines().any(|member| member.parse() == Ok(pid)).then_some(own)
}

//! The host ids that sandboxes' users get. Everything here blocks.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::Path,
    process::Stdio,
    sync::OnceLock,
};

use rustix::process::geteuid;

use super::{
    program,
    protocol::{HostIds, ID_COUNT, Task},
};

/// The host uid and gid of `user` when the host is root: above the ranges of users and containers.
const UNUSED_HOST_ID: u32 = 2_100_000_000;

/// The host uid and gid of `user`, unless they are this process's own.
pub(super) fn host_id() -> Option<u32> {
    geteuid().is_root().then_some(UNUSED_HOST_ID)
}

/// With `others`, the first uid and gid of a range.
pub(super) fn host_ids(others: Option<(u32, u32)>) -> HostIds {
    HostIds { user: host_id(), others }
}

/// The first uid and gid for an image's other users, if this user has a range and can use it.
pub(crate) fn range() -> Option<(u32, u32)> {
    static RANGE: OnceLock<Option<(u32, u32)>> = OnceLock::new();
    *RANGE.get_or_init(|| {
        let range = match host_id() {
            Some(user) => (user + 1, user + 1),
            None => (first_in("/etc/subuid")?, first_in("/etc/subgid")?),
        };
        erase_as_all_users(range, Path::new("/"), None).ok().map(|()| range)
    })
}

/// Empties the folder `name` with the power of every user in the range.
pub(super) fn erase_as_all_users(
    range: (u32, u32),
    parent: &Path,
    name: Option<&OsStr>,
) -> io::Result<()> {
    let task =
        Task::Erase { ids: host_ids(Some(range)), name: name.map(|it| it.as_bytes().into()) };
    program::finish(&task, parent, File::open("/dev/null")?, Stdio::null())
}

/// Each line has a user's name or uid, the first id of a range, and its length.
fn first_in(file: &str) -> Option<u32> {
    let (uid, name) = (geteuid().as_raw().to_string(), own_name());
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        let [owner, first, count] = line.trim().split(':').collect::<Vec<_>>().try_into().ok()?;
        let is_ours = owner == uid || Some(owner) == name.as_deref();
        first
            .parse()
            .ok()
            .filter(|_| is_ours && count.parse().is_ok_and(|it: u32| it >= ID_COUNT - 1))
    })
}

/// A user from a directory service is not in `/etc/passwd`. `newuidmap` checks the name anyway.
fn own_name() -> Option<String> {
    let (uid, passwd) = (geteuid().as_raw().to_string(), fs::read_to_string("/etc/passwd").ok()?);
    let line = passwd.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    line.and_then(|line| line.split(':').next()).map(Into::into).or(std::env::var("USER").ok())
}

//! Empties a tree with files of a sandbox's other users, which an ordinary user of the host can't.

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{chown, chroot},
    },
    path::{Path, PathBuf},
};

use crate::{
    isolate::{self, Step},
    protocol::{HostIds, Reply, USER_ID},
};

pub(crate) fn run(ids: HostIds, name: Option<&[u8]>) -> Result<(), Reply> {
    isolate::as_copier(ids, || Ok(()))?;
    name.map_or(Ok(()), |name| erase(OsStr::from_bytes(name).as_ref())).step("remove its files")
}

/// Moves each inner folder to the top before it is emptied, so that depth costs nothing.
///
/// The tree becomes the root, so no link leads out of it. The host removes the empty top.
fn erase(top: &Path) -> io::Result<()> {
    chroot(top).and_then(|()| env::set_current_dir("/"))?;
    let mut free_names = (0_u64..).map(|number| PathBuf::from(format!("erasing-{number}")));
    while fs::read_dir(".")?.next().is_some() {
        for entry in fs::read_dir(".")? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
                continue;
            }
            for inner in fs::read_dir(entry.path())? {
                let inner = inner?;
                if inner.file_type()?.is_dir() {
                    let name = free_names.find(|name| fs::symlink_metadata(name).is_err());
                    fs::rename(inner.path(), name.unwrap_or_default())?;
                } else {
                    fs::remove_file(inner.path())?;
                }
            }
            fs::remove_dir(entry.path())?;
        }
    }
    chown(".", Some(USER_ID), Some(USER_ID))
}

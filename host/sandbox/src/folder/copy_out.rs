//! Copying from a sandbox to the host.

use std::{
    io::{self, Write},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use futures::{TryStreamExt, stream};

use super::{
    HostFolder,
    disk::{self, At, Caller, Draft, blocking, relative},
    links,
    options::{Copied, CopyOptions, IN_FLIGHT},
    plan::{self, Plan},
    quota::WriteQuota,
};
use crate::{Entry, EntryKind, Failure, Files, Result, SandboxPath, unless_missing};

/// No setuid or setgid, and no writing by the host's other users.
const SAFE_MODE: u32 = 0o1775;

pub(super) async fn copy(
    files: &dyn Files,
    source: &SandboxPath,
    folder: &HostFolder,
    destination: SandboxPath,
    options: &CopyOptions,
) -> Result<Copied> {
    let (dir, quota) = (Arc::clone(&folder.dir), &*folder.quota);
    let download = Download { files, options, quota, bytes: AtomicU64::new(0) };
    let top = Entry { path: source.clone(), ..files.stat(source).await? };
    quota.spend_names(relative(&destination).iter().count())?;
    let count = match top.kind {
        EntryKind::Dir => download.tree(source, dir, destination).await?,
        EntryKind::File => {
            quota.check(top.size)?;
            download.file(top, dir, destination).await.map(|()| 1)?
        }
        EntryKind::Symlink => {
            let (link, target) = (Path::new(source.as_str()), top.target.unwrap_or_default());
            return Err(links::refusal(link, &target, "would be copied without its target"));
        }
        EntryKind::Other => {
            let message = format!("{source} is neither a file nor a folder");
            return Err(Failure::invalid("file.invalid", message));
        }
    };
    Ok(Copied { files: count, bytes: download.bytes.into_inner() })
}

struct Download<'a> {
    files: &'a dyn Files,
    options: &'a CopyOptions,
    quota: &'a WriteQuota,
    /// What has really arrived, whatever the listing said.
    bytes: AtomicU64,
}

impl Download<'_> {
    async fn tree(&self, source: &SandboxPath, dir: Arc<Dir>, top: SandboxPath) -> Result<u64> {
        let mut plan = plan::list_tree(self.files, source, self.options, self.quota).await?;
        self.quota.spend_names(plan.len())?;
        let (tree, plan) = blocking(move |caller| {
            check(&dir, &top, &plan, caller)?;
            Ok((Arc::new(make_folders(&dir, &top, &mut plan, caller)?), plan))
        })
        .await?;

        let count = plan.values().filter(|entry| entry.kind != EntryKind::Dir).count();
        let (regular, rest): (Plan, Plan) =
            plan.into_iter().partition(|(_, entry)| entry.kind == EntryKind::File);
        stream::iter(regular.into_iter().map(Ok))
            .try_for_each_concurrent(IN_FLIGHT, |(path, entry)| {
                self.file(entry, Arc::clone(&tree), path)
            })
            .await?;
        blocking(move |caller| finish(&tree, &rest, caller)).await?;
        Ok(count as u64)
    }

    async fn file(&self, entry: Entry, dir: Arc<Dir>, path: SandboxPath) -> Result<()> {
        let mut chunks = self.files.read_stream(&entry.path).await?;
        let place = relative(&path).to_owned();
        let mut draft = blocking(move |_| Ok(Draft::new(dir, place, Some(entry.mode & SAFE_MODE))))
            .await?
            .at(&path)?;
        while let Some(chunk) = chunks.try_next().await? {
            let length = chunk.len() as u64;
            self.quota.spend(length)?;
            self.bytes.fetch_add(length, Ordering::Relaxed);
            draft =
                blocking(move |_| Ok(draft.write_all(&chunk).map(|()| draft))).await?.at(&path)?;
        }
        blocking(move |_| draft.publish().at(&path)).await
    }
}

/// Finds every reason to refuse, while nothing has been written.
fn check(dir: &Dir, top: &SandboxPath, plan: &Plan, caller: &Caller) -> Result<()> {
    let existing = unless_missing(dir.open_dir(relative(top))).at(top)?;
    for (path, entry) in plan {
        caller.still_waits()?;
        if let Some(tree) = &existing {
            check_room(tree, path, entry.kind)?;
        }
        if entry.kind == EntryKind::Symlink {
            if entry.exact_target().is_none() {
                let reason = "the link's target is unknown or not UTF-8; exclude it";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, reason)).at(path);
            }
            links::check(path, plan, existing.as_ref())?;
        }
    }
    Ok(())
}

/// A folder merges only with a real folder: through a link, `..` in it would mean something else.
fn check_room(tree: &Dir, path: &SandboxPath, kind: EntryKind) -> Result<()> {
    let found = unless_missing(tree.symlink_metadata(relative(path))).at(path)?;
    let reason = match (kind, found.map(|metadata| metadata.is_dir())) {
        (EntryKind::Dir, Some(false)) => {
            "a file or a link already exists where this folder should go; remove it"
        }
        (EntryKind::File | EntryKind::Symlink, Some(true)) => "a folder is in the way; remove it",
        _ => return Ok(()),
    };
    Err(io::Error::new(io::ErrorKind::AlreadyExists, reason)).at(path)
}

/// Takes those that already exist out of the plan, so that they keep their modes.
fn make_folders(dir: &Dir, top: &SandboxPath, plan: &mut Plan, caller: &Caller) -> Result<Dir> {
    dir.create_dir_all(relative(top)).at(top)?;
    let tree = dir.open_dir(relative(top)).at(top)?;
    let folders = plan.iter().filter(|(_, entry)| entry.kind == EntryKind::Dir);
    for path in folders.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
        caller.still_waits()?;
        match tree.create_dir(relative(&path)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                // Another copy may have put a link here since the check.
                check_room(&tree, &path, EntryKind::Dir)?;
                plan.remove(&path);
            }
            created => created.at(&path)?,
        }
    }
    Ok(tree)
}

/// Creates the links and sets the folders' modes, children first.
fn finish(tree: &Dir, links_and_folders: &Plan, caller: &Caller) -> Result<()> {
    for (path, entry) in links_and_folders.iter().rev() {
        caller.still_waits()?;
        let place = relative(path);
        if entry.kind == EntryKind::Symlink {
            unless_missing(tree.remove_file_or_symlink(place)).at(path)?;
            DirExt::symlink(tree, entry.target.as_deref().unwrap_or_default(), place).at(path)?;
        } else {
            disk::set_mode(tree, place, entry.mode & SAFE_MODE).at(path)?;
        }
    }
    Ok(())
}

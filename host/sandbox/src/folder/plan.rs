//! What a copy out of a sandbox will write, from listings that are not trusted.

use std::collections::BTreeMap;

use super::{
    disk::{self, relative},
    options::CopyOptions,
    quota::WriteQuota,
};
use crate::{Entry, EntryKind, Failure, FailureKind, Files, MAX_ENTRIES, Result, SandboxPath};

/// For all paths and link targets together.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Files, folders and links, by their path from the top of the tree.
///
/// Each lies directly in a folder of the plan, which sorts before it.
pub(super) type Plan = BTreeMap<SandboxPath, Entry>;

/// Lists one folder at a time, so that an excluded one costs nothing.
pub(super) async fn list_tree(
    files: &dyn Files,
    top: &SandboxPath,
    options: &CopyOptions,
    quota: &WriteQuota,
) -> Result<Plan> {
    let exclusions = options.exclusions()?;
    let mut plan = Plan::new();
    let (mut text_bytes, mut file_bytes) = (0, 0_u64);
    let mut folders = vec![(top.clone(), SandboxPath::root())];
    while let Some((folder, inside)) = folders.pop() {
        for entry in files.list(&folder, 1).await? {
            if entry.path.parent().as_ref() != Some(&folder) {
                return Err(misleading(&folder));
            }
            let path = inside.join(entry.path.name())?;
            let is_dir = entry.kind == EntryKind::Dir;
            if entry.kind == EntryKind::Other
                || exclusions.matched(relative(&path), is_dir).is_ignore()
            {
                continue;
            }
            disk::check_portable(entry.path.name())?;

            file_bytes = file_bytes.saturating_add(entry.size);
            quota.check(file_bytes)?;
            text_bytes += entry.path.as_str().len() + entry.target.as_ref().map_or(0, String::len);
            if plan.len() == MAX_ENTRIES || text_bytes > MAX_TEXT_BYTES {
                let message = format!(
                    "{top} holds more than 100,000 entries or 16 MiB of paths; \
                     exclude some, or copy an archive"
                );
                return Err(Failure::new(FailureKind::Limit, "file.too-many", message));
            }

            if is_dir {
                folders.push((entry.path.clone(), path.clone()));
            }
            if plan.insert(path, entry).is_some() {
                return Err(misleading(&folder));
            }
        }
    }
    Ok(plan)
}

fn misleading(folder: &SandboxPath) -> Failure {
    let message = format!("the listing of {folder} repeats a name or holds a path from elsewhere");
    Failure::new(FailureKind::Failed, "folder.bad-listing", message)
}

//! Whether a link from a sandbox stays inside the tree that it is copied with.

use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;

use super::{
    disk::{self, relative},
    plan::Plan,
};
use crate::{EntryKind, Failure, Result, SandboxPath};

/// More names than any honest chain of links has. It also ends a loop.
const MAX_STEPS: usize = 256;

/// Refuses a link that could lead out. `existing` is what the host already has of the tree.
pub(super) fn check(link: &SandboxPath, plan: &Plan, existing: Option<&Dir>) -> Result<()> {
    let target = plan.get(link).and_then(|entry| entry.target.as_deref()).unwrap_or_default();
    disk::check_portable(target)?;

    // `a/../b` is harmless while `a` is a folder, but a later copy could make `a` a link.
    let mut parts = target.split('/').skip_while(|part| matches!(*part, "" | "." | ".."));
    let problem = if target.is_empty() || target.contains('\0') {
        "is not a path"
    } else if parts.any(|part| part == "..") {
        "has `..` after a name, so it could lead out of the copied tree"
    } else if let Err(problem) = follow(link, plan, existing) {
        problem
    } else {
        return Ok(());
    };
    Err(refusal(relative(link), target, problem))
}

pub(super) fn refusal(link: &Path, target: &str, problem: &str) -> Failure {
    let link = link.display();
    let message = format!("the link `{link}` -> `{target:.256}` {problem}; remove or exclude it");
    Failure::invalid("folder.link-escapes", message)
}

/// Resolves a link as the host will, once the plan is laid over what exists.
fn follow(link: &SandboxPath, plan: &Plan, existing: Option<&Dir>) -> Result<(), &'static str> {
    const LEADS_OUT: &str = "leads out of the copied tree";

    let target_of = |path: &SandboxPath| match plan.get(path) {
        Some(entry) if entry.kind == EntryKind::Symlink => entry.target.as_ref().map(PathBuf::from),
        Some(_) => None,
        None => existing?.read_link_contents(relative(path)).ok(),
    };
    let mut here = link.parent().ok_or(LEADS_OUT)?;
    let mut ahead = PathBuf::from(link.name());
    for _ in 0..MAX_STEPS {
        let mut parts = ahead.components();
        let mut detour = PathBuf::new();
        match parts.next() {
            None => return Ok(()),
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) => here = here.parent().ok_or(LEADS_OUT)?,
            Some(Component::RootDir | Component::Prefix(_)) => return Err(LEADS_OUT),
            Some(Component::Normal(name)) => {
                let next = name.to_str().and_then(|name| here.join(name).ok());
                let next = next.ok_or("cannot be followed")?;
                match target_of(&next) {
                    Some(target) => detour = target,
                    None => here = next,
                }
            }
        }
        ahead = detour.join(parts.as_path());
    }
    Err("is a loop, or too long a chain to follow")
}

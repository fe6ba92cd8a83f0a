//! The gate for the files of sandboxes and volumes.

use std::{collections::BTreeSet, sync::Arc};

use sandplug_sandbox::{EntryKind, Failure, Files, Result, SandboxPath, feature};
use tokio_util::sync::DropGuard;

use super::{SandboxHandle, views::FileGate};
use crate::{Capability, limits::Charge, ownership::Kind, policy::Need};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A sandbox's files as one user, or a volume's.
pub struct Filesystem {
    place: Place,
    pub(crate) user: Option<(String, Charge)>,
}

enum Place {
    Sandbox(SandboxHandle),
    Volume { name: String, id: String, files: Arc<dyn Files> },
}

impl Filesystem {
    pub(crate) fn of(sandbox: SandboxHandle) -> Self {
        Self { place: Place::Sandbox(sandbox), user: None }
    }

    /// A volume has no home folder, so its relative paths start at the top.
    pub(crate) fn path(&self, text: &str) -> Result<SandboxPath> {
        match self.place {
            Place::Sandbox(_) => SandboxPath::parse(text),
            Place::Volume { .. } => SandboxPath::root().join(text),
        }
    }
}

/// Something done to one path in a sandbox.
#[derive(Clone, Copy)]
pub(crate) struct FileAction<'a> {
    pub(super) name: &'static str,
    pub(super) path: &'a SandboxPath,
    writes: bool,
    links: LinkScope,
}

/// Which links an action can pass through.
#[derive(Clone, Copy, PartialEq)]
enum LinkScope {
    /// Those among the path's parents.
    Parents,
    /// The path itself too.
    Target,
    /// Those under it too.
    Tree,
}

impl<'a> FileAction<'a> {
    pub(crate) fn read(name: &'static str, path: &'a SandboxPath) -> Self {
        Self { name, path, writes: false, links: LinkScope::Target }
    }

    pub(crate) fn write(name: &'static str, path: &'a SandboxPath) -> Self {
        Self { writes: true, ..Self::read(name, path) }
    }

    /// For an action that takes a link as it is, and doesn't follow it.
    pub(crate) fn on_link(self) -> Self {
        Self { links: LinkScope::Parents, ..self }
    }

    /// For an action that may follow links under the path.
    pub(crate) fn on_tree(self) -> Self {
        Self { links: LinkScope::Tree, ..self }
    }

    fn need(self, path: &SandboxPath) -> Need<'_> {
        if self.writes { Need::WriteFile(path) } else { Need::ReadFile(path) }
    }
}

impl FileGate<'_> {
    /// The files, if all of `actions` are granted.
    pub(crate) async fn admit(
        self,
        filesystem: &Filesystem,
        actions: &[FileAction<'_>],
    ) -> Result<Arc<dyn Files>> {
        let user = filesystem.user.as_ref().map(|(user, _)| user.as_str());
        let sandbox = match &filesystem.place {
            Place::Sandbox(sandbox) => sandbox,
            Place::Volume { .. } if user.is_some() => {
                return Err(Failure::unsupported(feature::FILES_USER, "a volume has no users"));
            }
            Place::Volume { name, files, .. } => {
                for FileAction { name: action, path, .. } in actions {
                    self.gate
                        .admit(action, Need::Use(Kind::Volume), None, &format!("{name}:{path}"))
                        .await?;
                }
                return Ok(Arc::clone(files));
            }
        };
        for &action in actions {
            let decision = self.decide_file(sandbox, user, action).await?;
            self.gate.conclude(action.name, decision, Some(sandbox.id()), action.path).await?;
        }
        sandbox.0.files(user)
    }

    /// Waits until no other instance is rewriting these files, if any other can reach them.
    pub(crate) async fn take_turn(self, filesystem: &Filesystem) -> Result<Option<DropGuard>> {
        let id = match &filesystem.place {
            Place::Sandbox(sandbox) if self.gate.owned.find(sandbox.id()).is_some() => {
                return Ok(None);
            }
            Place::Sandbox(sandbox) => sandbox.id(),
            Place::Volume { id, .. } => id,
        };
        self.gate.take_turn("replace", id).await.map(Some)
    }

    /// Decides by where the action would really land. Fails itself if that cannot be found out.
    pub(super) async fn decide_file(
        self,
        sandbox: &SandboxHandle,
        user: Option<&str>,
        action: FileAction<'_>,
    ) -> Result<Result<()>> {
        let decision = self.gate.decide(action.need(action.path));
        if decision.is_err() || !self.is_boundary(action) {
            return Ok(decision);
        }
        let files = sandbox.0.files(user)?;
        let is_granted = |path: &SandboxPath| self.gate.decide(action.need(path)).is_ok();
        let outside = self.gate.wait(way_out(&*files, action, is_granted)).await?;
        Ok(outside.map_or(Ok(()), |outside| self.gate.decide(action.need(&outside))))
    }

    pub(crate) async fn open_volume(self, name: String) -> Result<Filesystem> {
        let volume = self.gate.artifacts().find("volumes.open", Kind::Volume, &name).await?.stored;
        let files =
            self.gate.wait(self.gate.owned.host.provider.volumes()?.files(&volume.id)).await?;
        Ok(Filesystem { place: Place::Volume { name, id: volume.id, files }, user: None })
    }

    /// Whether a link could carry this action past a rule that nothing else gets around.
    /// Beside commands the rules are only a guard rail, and not worth the round trips.
    fn is_boundary(self, action: FileAction<'_>) -> bool {
        let runs_commands = (self.gate.policy.processes
            && self.gate.requested(&Capability::Processes))
            || (self.gate.policy.terminals && self.gate.requested(&Capability::Terminals));
        !runs_commands && !self.gate.policy.grants_all_files(action.writes)
    }
}

/// The first place outside the grants where the action could really land.
async fn way_out(
    files: &dyn Files,
    action: FileAction<'_>,
    is_granted: impl Fn(&SandboxPath) -> bool,
) -> Result<Option<SandboxPath>> {
    let path = match action.path.parent().filter(|_| action.links == LinkScope::Parents) {
        Some(parent) => resolve(files, &parent).await?.join(action.path.name())?,
        None => resolve(files, action.path).await?,
    };
    let (mut seen, mut ahead) = (BTreeSet::new(), vec![path]);
    while let Some(path) = ahead.pop() {
        if !is_granted(&path) {
            return Ok(Some(path));
        }
        // A link under it can lead to another folder, with links of its own.
        let enters = action.links == LinkScope::Tree && seen.insert(path.clone());
        if enters && lookup(files, &path).await?.0 == EntryKind::Dir {
            let tree = files.list(&path, u32::MAX).await?;
            for link in tree.iter().filter(|entry| entry.kind == EntryKind::Symlink) {
                ahead.push(resolve(files, &link.path).await?);
            }
        }
    }
    Ok(None)
}

/// The path with every link in it followed, as the kernel would.
async fn resolve(files: &dyn Files, path: &SandboxPath) -> Result<SandboxPath> {
    let reversed = |path: &str| -> Vec<String> {
        path.rsplit('/').filter(|part| !part.is_empty()).map(String::from).collect()
    };
    let (mut resolved, mut ahead, mut links) = (SandboxPath::root(), reversed(path.as_str()), 0);
    while let Some(part) = ahead.pop() {
        let next = resolved.join(&part)?;
        let (_, Some(target)) = lookup(files, &next).await? else {
            resolved = next;
            continue;
        };
        links += 1;
        if links > MAX_LINKS {
            return Err(Failure::invalid("file.invalid", format!("{path}: its links form a loop")));
        }
        if target.starts_with('/') {
            resolved = SandboxPath::root();
        }
        ahead.extend(reversed(&target));
    }
    Ok(resolved)
}

/// What a path is and, if a link, where it points. A missing one is `Other`.
async fn lookup(files: &dyn Files, path: &SandboxPath) -> Result<(EntryKind, Option<String>)> {
    match files.stat(path).await {
        Ok(entry) if entry.kind == EntryKind::Symlink && entry.exact_target().is_none() => Err(
            Failure::invalid("file.invalid", format!("{path}: cannot tell where this link leads")),
        ),
        Ok(entry) => Ok((entry.kind, entry.target)),
        Err(failure) if matches!(failure.code(), "file.not-found" | "file.not-dir") => {
            Ok((EntryKind::Other, None))
        }
        Err(failure) => Err(failure),
    }
}

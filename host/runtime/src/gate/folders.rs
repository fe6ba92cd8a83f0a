//! The gate for host folders.

use sandplug_sandbox::{Failure, FailureKind, HostFolder, Result};

use super::views::FolderGate;
use crate::policy::Need;

/// A granted host folder.
pub struct FolderHandle {
    name: String,
    folder: HostFolder,
}

impl FolderGate<'_> {
    pub(crate) async fn open(self, name: &str) -> Result<FolderHandle> {
        let decision = match self.gate.decide(Need::WriteFolder(name)) {
            Ok(()) => Ok(()),
            // The denial should name the grant that the plugin asked for.
            Err(denial) if !self.gate.requested(&Need::ReadFolder(name).capability()) => {
                Err(denial)
            }
            Err(_) => self.gate.decide(Need::ReadFolder(name)),
        };
        self.gate.conclude("folders.open", decision, None, &name).await?;
        let (name, folder) =
            self.gate.given.folders.iter().find(|(given, _)| given == name).ok_or_else(|| {
                let message =
                    format!("the folder `{name}` was not given; pass `--dir {name}=PATH`");
                Failure::new(FailureKind::NotFound, "folder.not-given", message)
            })?;
        Ok(FolderHandle { name: name.clone(), folder: folder.clone() })
    }

    /// The folder, for an action that reads `path` in it.
    pub(crate) async fn admit_read(
        self,
        action: &'static str,
        handle: &FolderHandle,
        path: &str,
    ) -> Result<HostFolder> {
        let FolderHandle { name, folder } = handle;
        self.gate.admit(action, Need::ReadFolder(name), None, &format!("{name}:{path}")).await?;
        Ok(folder.clone())
    }

    /// The folder, for an action that changes `path` in it.
    pub(crate) async fn admit_write(
        self,
        action: &'static str,
        handle: &FolderHandle,
        path: &str,
    ) -> Result<HostFolder> {
        let FolderHandle { name, folder } = handle;
        self.gate.admit(action, Need::WriteFolder(name), None, &format!("{name}:{path}")).await?;
        Ok(folder.clone())
    }
}

//! What all of a host's instances share, apart from WebAssembly.

use std::sync::{Arc, Mutex};

use sandplug_sandbox::{Failure, FailureKind, Provider, Result, StallDetector};

use super::{
    backup::Backup,
    ledger::Entry,
    liveness::{HostLiveness, public_home_id},
    quota::HostCaps,
};
use crate::StateStore;

pub(crate) struct SharedHostState {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) stalls: StallDetector,
    pub(crate) store: Arc<dyn StateStore>,
    /// Only for the store in the home. Other machines change a store of the embedder's.
    pub(crate) backup: Option<Backup>,
    pub(crate) caps: Mutex<HostCaps>,
    pub(crate) liveness: HostLiveness,
}

impl SharedHostState {
    /// The home that what is kept now is tied to, if hosts with other homes can read its record.
    pub(crate) async fn home_to_record(&self) -> Result<Option<String>> {
        match self.provider.home().filter(|_| self.backup.is_none()) {
            Some(home) => public_home_id(home).await.map(Some),
            None => Ok(None),
        }
    }

    /// Refuses what lies in another home. It would look lost from here.
    pub(crate) async fn require_here<T>(&self, entry: &Entry<T>) -> Result<()> {
        let Some((theirs, ours)) = entry.record.home.as_ref().zip(self.provider.home()) else {
            return Ok(());
        };
        if *theirs == public_home_id(ours).await? {
            return Ok(());
        }
        let message = format!(
            "`{}` is kept on another machine, or in another SANDPLUG_HOME, and the provider `{}` \
             can't reach it from here; use it on that host, or choose another name",
            entry.name,
            self.provider.name()
        );
        Err(Failure::new(FailureKind::Conflict, "kept.elsewhere", message))
    }
}

//! What all of a host's instances share, apart from WebAssembly.

use std::sync::{Arc, Mutex};

use sandplug_sandbox::Provider;

use super::{backup::Backup, liveness::HostLiveness, quota::HostCaps};
use crate::StateStore;

pub(crate) struct SharedHostState {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) store: Arc<dyn StateStore>,
    /// Only for the store in the home. Other machines change a store of the embedder's.
    pub(crate) backup: Option<Backup>,
    pub(crate) caps: Mutex<HostCaps>,
    pub(crate) liveness: HostLiveness,
}

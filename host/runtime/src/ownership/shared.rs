//! What all of a host's instances share, apart from WebAssembly.

use std::sync::{Arc, Mutex};

use sandplug_sandbox::Provider;

use super::{liveness::HostLiveness, quota::HostCaps};
use crate::StateStore;

pub(crate) struct SharedHostState {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) caps: Mutex<HostCaps>,
    pub(crate) liveness: HostLiveness,
}

//! What all of a host's instances share, apart from WebAssembly.

use std::sync::{Arc, Mutex};

use sandplug_sandbox::Provider;

use super::{liveness::Presence, quota::HostCaps};
use crate::StateStore;

pub(crate) struct Site {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) caps: Mutex<HostCaps>,
    pub(crate) presence: Presence,
}

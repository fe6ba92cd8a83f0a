//! The handles to one sandbox, without keeping any of them alive.

use std::sync::{Arc, Weak};

use sandplug_sandbox::Sandbox;

/// Each opening of a kept sandbox gives another, and the plugin may drop them in any order.
#[derive(Clone, Default)]
pub(super) struct Handles(Vec<Weak<dyn Sandbox>>);

impl Handles {
    pub(super) fn add(&mut self, sandbox: &Arc<dyn Sandbox>) {
        self.0.retain(|handle| handle.strong_count() > 0);
        self.0.push(Arc::downgrade(sandbox));
    }

    pub(super) fn latest(&self) -> Option<Arc<dyn Sandbox>> {
        self.0.iter().rev().find_map(Weak::upgrade)
    }
}

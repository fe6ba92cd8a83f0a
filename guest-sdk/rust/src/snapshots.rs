//! Copies of a sandbox: snapshots to start from later, and forks that run now.

use std::time::Duration;

use crate::{Failure, Sandbox, host::snapshots, time::seconds};

/// The source of a copy runs on, though handles to its processes and watchers may end.
/// Its volumes are no part of the copy.
impl Sandbox {
    /// Saves it, and returns the name for [`SandboxOptions::snapshot`](crate::SandboxOptions::snapshot).
    pub fn snapshot(&self, options: &SnapshotOptions) -> Result<String, Failure> {
        Ok(snapshots::create_snapshot(&self.0, options.to_wit())?)
    }

    /// Makes from 1 to 256 running copies that the instance owns, with a result for each.
    ///
    /// Each counts as a create: if the policy has no room for all, none is made.
    pub fn fork(
        &self,
        count: u32,
        options: ForkOptions,
    ) -> Result<Vec<Result<Self, Failure>>, Failure> {
        let forks = snapshots::fork(&self.0, options.to_wit(count))?;
        Ok(forks.into_iter().map(|fork| Ok(Self::new(fork?))).collect())
    }
}

/// The names of the instance's snapshots and of those that its scope keeps, in order.
pub fn list() -> Result<Vec<String>, Failure> {
    Ok(snapshots::list_snapshots()?)
}

/// Deletes one. While a sandbox from it exists, some providers refuse, as `snapshot.in-use`.
pub fn delete(name: &str) -> Result<(), Failure> {
    Ok(snapshots::delete_snapshot(name)?)
}

/// Settings for a snapshot.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SnapshotOptions {
    name: Option<String>,
    memory: Option<bool>,
    kept: bool,
}

impl SnapshotOptions {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Up to 128 bytes of text. One in use fails as `snapshot.exists`. Default: a random name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Whether it holds the running processes too. Default: where the provider can.
    pub fn memory(self, memory: bool) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Whether it outlives the instance, until it is deleted. Needs `kept.snapshots`. Default: no.
    pub fn kept(self, kept: bool) -> Self {
        Self { kept, ..self }
    }

    fn to_wit(&self) -> snapshots::SnapshotOptions {
        let options = snapshots::SnapshotOptions::new();
        if let Some(name) = &self.name {
            options.set_name(name);
        }
        if let Some(memory) = self.memory {
            options.set_memory(memory);
        }
        options.set_kept(self.kept);
        options
    }
}

/// Settings for forks.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ForkOptions {
    lifetime: Option<Duration>,
    memory: Option<bool>,
}

impl ForkOptions {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// When the provider ends them. Default: `sandboxes.lifetime`.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Whether they have the running processes too. Default: where the provider can.
    pub fn memory(self, memory: bool) -> Self {
        Self { memory: Some(memory), ..self }
    }

    fn to_wit(self, count: u32) -> snapshots::ForkOptions {
        let options = snapshots::ForkOptions::new(count);
        if let Some(lifetime) = self.lifetime {
            options.set_lifetime_seconds(seconds(lifetime));
        }
        if let Some(memory) = self.memory {
            options.set_memory(memory);
        }
        options
    }
}

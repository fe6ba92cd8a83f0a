//! Copies of a sandbox: to keep, and to run.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{ForkSpec, Result, Sandbox, Stored};

/// A provider's snapshots. A sandbox starts from one through [`SandboxSpec::snapshot`].
///
/// The source must be running, and runs on afterwards, though its open streams may end.
/// Its volumes are no part of a copy, and a provider may refuse a source that has any.
///
/// [`SandboxSpec::snapshot`]: crate::SandboxSpec::snapshot
#[async_trait]
pub trait Snapshots: Send + Sync {
    /// Saves a sandbox, and returns once the snapshot can be used. It outlives its source.
    ///
    /// The name is a [checked](crate::check_name) one that is not in use. `memory` says whether it holds
    /// the processes too; left out, it does where it can. A failure leaves nothing.
    ///
    /// Where the account has no snapshots of files alone, the code is `snapshots.without-memory`.
    async fn create(&self, sandbox: &str, name: &str, memory: Option<bool>) -> Result<Stored>;

    /// The snapshots whose names start with `prefix`.
    async fn list(&self, prefix: &str) -> Result<Vec<Stored>>;

    /// Deletes a snapshot, and never anything else. Succeeds if there is none.
    ///
    /// Sandboxes that were started from it go on working. A provider that cannot
    /// promise that refuses meanwhile, with the conflict `snapshot.in-use`.
    async fn delete(&self, id: &str) -> Result<()>;

    /// Makes running copies of a sandbox, with a result for each.
    ///
    /// They have its labels, variables and network rules. At their timeout they are destroyed,
    /// unless the source would rest at its own and the provider passes that on.
    async fn fork(&self, sandbox: &str, spec: &ForkSpec) -> Result<Vec<Result<Arc<dyn Sandbox>>>>;
}

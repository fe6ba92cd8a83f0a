//! The two traits that every provider implements.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{Failure, Files, Labels, Processes, Result, SandboxInfo, SandboxSpec, feature};

/// Whoever runs sandboxes.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// A short lower-case name, such as `local`.
    fn name(&self) -> &str;

    /// Whether it has a [feature]. An unknown name is `false`.
    fn supports(&self, feature: &str) -> bool;

    /// Creates a sandbox, and returns once it runs.
    ///
    /// A setting that cannot be honoured is [`Failure::unsupported`], and an
    /// unknown template is `template.not-found`. A failed create leaves nothing.
    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>>;

    /// Finds a sandbox, also from another process, and leaves its lifetime alone.
    ///
    /// An unknown, ended or malformed id is [`Failure::no_such_sandbox`].
    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>>;

    /// The live and paused sandboxes that carry all of `labels`.
    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>>;
}

/// A Linux machine.
///
/// It lives until it is destroyed or expires, whatever becomes of this handle.
/// After that, everything but `destroy` is [`Failure::gone`].
#[async_trait]
pub trait Sandbox: Send + Sync + 'static {
    /// The id that [`Provider::open`] takes.
    fn id(&self) -> &str;

    /// Its current state.
    async fn info(&self) -> Result<SandboxInfo>;

    /// Makes it end this long from now, which may be sooner than before.
    async fn set_lifetime(&self, lifetime: Duration) -> Result<()>;

    /// Ends it, with its processes and files. Succeeds if it has already ended.
    async fn destroy(&self) -> Result<()>;

    /// Its processes and terminals.
    fn processes(&self) -> Result<&dyn Processes> {
        Err(Failure::unsupported(feature::PROCESSES, "use another provider"))
    }

    /// Its files, as `user` or the default user.
    ///
    /// An unknown user is `user.unknown`, here or at the first operation.
    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        let _ = user;
        Err(Failure::unsupported(feature::FILES, "use another provider"))
    }
}

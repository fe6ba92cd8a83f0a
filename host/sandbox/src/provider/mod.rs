//! The two traits that every provider implements, and beside them one for each feature.

mod egress;
mod files;
mod lifecycle;
mod ports;
mod processes;
mod sharing;
mod snapshots;
mod telemetry;
mod volumes;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

pub use self::{
    egress::Egress,
    files::Files,
    lifecycle::Lifecycle,
    ports::Ports,
    processes::{Attachment, ProcessControl, Processes},
    sharing::Sharing,
    snapshots::Snapshots,
    telemetry::Telemetry,
    volumes::Volumes,
};
use crate::{
    AccountRequest, Desktop, Failure, Home, Interpreter, Labels, Page, PortUrl, Query, Result,
    SandboxInfo, SandboxSpec, SandboxState, Service, Templates, feature, poll::poll_until,
    templates::Log,
};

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

    /// Does the slow work that the first create from a template needs, such as pulling an image.
    ///
    /// A create does that too. This shows its progress, and can be cancelled by dropping it.
    async fn prepare(&self, template: &str, log: Log<'_>) -> Result<()> {
        let _ = (template, log);
        Ok(())
    }

    /// Finds a sandbox, also from another process, and leaves its state and lifetime alone.
    ///
    /// An unknown, ended or malformed id is [`Failure::no_such_sandbox`].
    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>>;

    /// The sandboxes that carry all of `labels` and have not ended, resting ones included.
    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>>;

    /// Like [`list`](Self::list), a page at a time.
    async fn search(&self, query: &Query) -> Result<Page> {
        query.page(self.list(&query.labels).await?)
    }

    /// Returns once all that it holds on this machine is on the disk, so that a power cut loses none
    /// of it. A provider that holds nothing here has nothing to do.
    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Returns once its service has answered anything, or has turned out to be unreachable.
    ///
    /// While this does not return, the service counts as stalled.
    async fn ping(&self) {}

    /// How long the account's plan lets a sandbox run without a pause, if the provider knows.
    ///
    /// It may learn that only when it has refused a longer lifetime, as `sandbox.lifetime`.
    fn max_run_time(&self) -> Option<Duration> {
        None
    }

    /// The home that holds its sandboxes, if hosts with another home cannot reach them.
    fn home(&self) -> Option<&Home> {
        None
    }

    /// Its snapshots and forks.
    fn snapshots(&self) -> Result<&dyn Snapshots> {
        Err(Failure::unsupported(feature::SNAPSHOTS, "use another provider"))
    }

    /// Its volumes.
    fn volumes(&self) -> Result<&dyn Volumes> {
        Err(Failure::unsupported(feature::VOLUMES, "use another provider"))
    }

    /// Its templates.
    fn templates(&self) -> Result<&dyn Templates> {
        Err(Failure::unsupported(feature::TEMPLATES, "use another provider"))
    }

    /// Acts on the whole account. The answer is the vendor's own JSON, and holds no secret's value.
    async fn account(&self, request: &AccountRequest) -> Result<Value> {
        Err(request.unsupported())
    }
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

    /// Moves its timeout to this long from now, which may be sooner than before.
    ///
    /// A resting sandbox has none, and is [`Failure::not_running`]. Where the account's plan allows
    /// less, the sandbox gets what it allows, and the code is `sandbox.lifetime`.
    async fn set_lifetime(&self, lifetime: Duration) -> Result<()>;

    /// Ends it, with its processes and files. Succeeds if it has already ended.
    async fn destroy(&self) -> Result<()>;

    /// Waits until it is in `state`. `false` if it isn't in time.
    async fn wait_for(&self, state: &SandboxState, time: Duration) -> Result<bool> {
        poll_until(time, || async { Ok(self.info().await?.state == *state) }).await
    }

    /// Replaces all of its labels.
    async fn set_labels(&self, labels: &Labels) -> Result<()> {
        let _ = labels;
        Err(Failure::unsupported(feature::SANDBOX_RELABEL, "set the labels when you create it"))
    }

    /// Changes the variables of later commands, from any process. `None` removes one.
    async fn update_env(&self, changes: &BTreeMap<String, Option<String>>) -> Result<()> {
        let _ = changes;
        Err(Failure::unsupported(feature::SANDBOX_UPDATE_ENV, "set them on each command"))
    }

    /// Pausing, stopping and resuming it.
    fn lifecycle(&self) -> Result<&dyn Lifecycle> {
        Err(Failure::unsupported(feature::LIFECYCLE, "use another provider"))
    }

    /// Its outgoing connections.
    fn egress(&self) -> Result<&dyn Egress> {
        Err(Failure::unsupported(feature::SANDBOX_NETWORK, "use another provider"))
    }

    /// Its servers.
    fn ports(&self) -> Result<&dyn Ports> {
        Err(Failure::unsupported(feature::PORTS, "use another provider"))
    }

    /// Its metrics and logs.
    fn telemetry(&self) -> Result<&dyn Telemetry> {
        Err(Failure::unsupported(feature::TELEMETRY, "use another provider"))
    }

    /// Credentials that let others into it.
    fn sharing(&self) -> Result<&dyn Sharing> {
        Err(Failure::unsupported(feature::SHARING, "use another provider"))
    }

    /// Its processes and terminals.
    fn processes(&self) -> Result<&dyn Processes> {
        Err(Failure::unsupported(feature::PROCESSES, "use another provider"))
    }

    /// Its code interpreter. A provider that has none of its own can give a
    /// [`Kernels`](crate::interpreter::Kernels).
    fn interpreter(&self) -> Result<Arc<dyn Interpreter>> {
        Err(Failure::unsupported(feature::INTERPRETER, "run the code as a command"))
    }

    /// Its desktop. A provider that has none of its own can give an [`X11`](crate::desktop::X11).
    fn desktop(&self) -> Result<Arc<dyn Desktop>> {
        Err(Failure::unsupported(feature::DESKTOP, "use another provider"))
    }

    /// Asks for something that only some vendors have. The answer is the vendor's own JSON.
    async fn service(&self, request: &Service) -> Result<Value> {
        Err(request.unsupported())
    }

    /// The URL of its MCP endpoint, with the headers that open it.
    ///
    /// With `servers`, it first starts a gateway to those, which are in the vendor's own terms.
    async fn mcp(&self, servers: Option<&Value>) -> Result<PortUrl> {
        let _ = servers;
        Err(Failure::unsupported(feature::MCP, "run a server as a command, and use its port"))
    }

    /// Its files, as `user` or the default user.
    ///
    /// An unknown user is `user.unknown`, here or at the first operation.
    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        let _ = user;
        Err(Failure::unsupported(feature::FILES, "use another provider"))
    }
}

//! The one way from a plugin to a provider or a host folder.
//!
//! [`Gate`] decides, counts and audits (`admission`), and knows the call in progress. Each capability
//! works through its own view of it (`views`), such as `gate.processes()`.
//!
//! Handles keep what they refer to private to this module, and give it out only
//! for an action that was decided, counted and audited.

mod admission;
mod artifacts;
pub(crate) mod callbacks;
mod claims;
mod creating;
mod desktop;
mod files;
mod folders;
mod functions;
mod git;
mod http;
mod interpreter;
mod kept;
mod language_servers;
mod lifecycle;
mod network;
mod ownership;
mod platform;
mod ports;
mod processes;
mod sandboxes;
pub(crate) mod secret_values;
mod secrets;
mod sharing;
mod state;
mod templates;
mod usage;
mod views;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, Weak},
    time::{Duration, SystemTime},
};

use sandplug_sandbox::{Failure, HostFolder, Result, Sandbox, interpreter::Cell};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    artifacts::ArtifactOptions,
    claims::Claim,
    files::Filesystem,
    folders::FolderHandle,
    interpreter::CellHandle,
    language_servers::ServerHandle,
    processes::ProcessHandle,
    sandboxes::SandboxHandle,
    templates::{PendingTemplate, RecipeOptions},
};
use self::{callbacks::Callbacks, secret_values::Secrets};
pub(crate) use self::{
    creating::PendingSandbox, files::FileAction, git::Repository, http::Route,
    network::rules_as_text,
};
use crate::{
    Limits, Manifest, Policy,
    audit::{Trail, Watch},
    error::cancelled,
    limits::limit_exceeded,
    lock,
    ownership::{SharedHostState, owned::OwnedResources},
};

/// How long the end of a call waits for its claims to be released. After that, they run out.
const RELEASE_TIME: Duration = Duration::from_secs(10);
const MAX_NAME_BYTES: usize = 128;

pub(crate) struct Gate {
    policy: Arc<Policy>,
    manifest: Arc<Manifest>,
    owned: Arc<OwnedResources>,
    given: EmbedderInputs,
    previews: Mutex<http::Previews>,
    /// The tasks that hold claims and turns.
    leases: TaskTracker,
    streams: Arc<Semaphore>,
    /// A build holds its context on disk, so there is one at a time.
    builds: Arc<Semaphore>,
    call: Mutex<Call>,
}

/// What the embedder has given the instance.
#[derive(Default)]
pub(crate) struct EmbedderInputs {
    pub(crate) folders: Vec<(String, HostFolder)>,
    pub(crate) lent: Vec<(String, Arc<dyn Sandbox>)>,
    pub(crate) secrets: Secrets,
    pub(crate) callbacks: Callbacks,
    pub(crate) settings: Map<String, Value>,
}

/// What belongs to the tool call in progress.
#[derive(Default)]
struct Call {
    cancelled: CancellationToken,
    began: Option<SystemTime>,
    actions: u32,
    /// By id, the sandboxes whose connections go in the trail at its end.
    used: HashMap<String, Arc<dyn Sandbox>>,
    /// The kept sandboxes that it has found to be kept still, by id.
    checked: HashSet<String>,
    /// The processes that it started and has not seen end, by sandbox id and process id.
    started: HashMap<(String, String), Started>,
    cells: Vec<Weak<Cell>>,
    /// What ends each of its claims, by key.
    claims: HashMap<String, CancellationToken>,
}

/// A process's sandbox, and what follows it for the trail while the plugin has its handle.
type Started = (Arc<dyn Sandbox>, Weak<Watch>);

/// One of `limits.streams`, until it is dropped.
pub(crate) type StreamSlot = OwnedSemaphorePermit;

impl Gate {
    pub(crate) fn new(
        host: Arc<SharedHostState>,
        policy: Arc<Policy>,
        manifest: Arc<Manifest>,
        trail: Trail,
        given: EmbedderInputs,
    ) -> Self {
        let leases = TaskTracker::new();
        leases.close();
        let streams = (policy.limits.streams as usize).min(Semaphore::MAX_PERMITS);
        Self {
            streams: Arc::new(Semaphore::new(streams)),
            builds: Arc::new(Semaphore::new(1)),
            policy,
            manifest,
            owned: Arc::new(OwnedResources::new(host, trail)),
            given,
            previews: Mutex::default(),
            leases,
            call: Mutex::default(),
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.policy.limits
    }

    pub(crate) fn settings_as_json(&self) -> String {
        Value::from(self.given.settings.clone()).to_string()
    }

    pub(crate) fn trail(&self) -> &Trail {
        &self.owned.trail
    }

    pub(crate) fn begin_call(&self) {
        *lock(&self.call) = Call { began: Some(SystemTime::now()), ..Call::default() };
    }

    /// Releases the claims that the plugin has left.
    pub(crate) async fn end_call(&self) {
        self.network().end_call().await;
        self.owned.renewals.end_call();
        self.owned.pins.end_call();
        lock(&self.call).claims.drain().for_each(|(_, end)| end.cancel());
        if !self.leases.is_empty() {
            let _ = tokio::time::timeout(RELEASE_TIME, self.leases.wait()).await;
        }
    }

    /// Fails the call's pending and later host calls, and stops what it started.
    pub(crate) async fn cancel_call(&self) {
        self.cancellation().cancel();
        lock(&self.call).cells.iter().filter_map(Weak::upgrade).for_each(|cell| cell.interrupt());
        self.processes().kill_started().await;
    }

    /// Ends all that the instance owns, and what is still being created.
    pub(crate) async fn destroy_all(&self, reason: &str) -> Result<()> {
        self.owned.destroy_all(reason).await
    }

    /// The last resort, for an instance whose task was dropped with its Tokio runtime.
    pub(crate) fn destroy_all_blocking(&self) {
        self.owned.destroy_all_blocking("dropped");
    }

    /// Waits for something on the plugin's behalf, unless the call is cancelled.
    pub(crate) async fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancellation = self.cancellation();
        tokio::select! {
            biased;
            () = cancellation.cancelled() => Err(cancelled()),
            result = work => result,
        }
    }

    /// Like [`wait`](Self::wait), but gives up after `millis`. What is ready wins even at 0.
    pub(crate) async fn wait_up_to<T>(
        &self,
        millis: u32,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let bounded = tokio::time::timeout(Duration::from_millis(millis.into()), work);
        self.wait(async { bounded.await.ok().transpose() }).await
    }

    pub(crate) fn stream_slot(&self) -> Result<StreamSlot> {
        Arc::clone(&self.streams).try_acquire_owned().map_err(|_| {
            let limit = self.limits().streams;
            limit_exceeded("streams", format_args!("{limit} open at once; drop the finished ones"))
        })
    }

    fn cancellation(&self) -> CancellationToken {
        lock(&self.call).cancelled.clone()
    }

    /// For work that goes on after a cancellation, and so must not start after one.
    fn live_call(&self) -> Result<CancellationToken> {
        Some(self.cancellation()).filter(|call| !call.is_cancelled()).ok_or_else(cancelled)
    }
}

/// Checks a key, or the name of a snapshot or a volume. Only the state store ever sees it.
fn check_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    let message = "a name or a key must be 1 to 128 bytes of text, with no control characters";
    Err(Failure::invalid("name.invalid", message))
}

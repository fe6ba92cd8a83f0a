//! One project's share of E2B.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
};

use semver::Version;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{
    Interruption, Plan, Refusal, StandInBuilder, api, envd::Feature, plan::CreateRate, proxy,
    sandbox::Sandbox, templates::Snapshots, volumes,
};
use crate::{
    Certificate,
    machine::{Machines, PublicServers},
    server::{Answer, Call, Service, Shutdown, lock},
};

const ENVD_VERSION: &str = "0.6.13";

pub(super) struct Platform {
    pub(super) api_key: String,
    pub(super) envd_version: Version,
    pub(super) plan: Plan,
    pub(super) create_rate: CreateRate,
    pub(super) tls: Option<Certificate>,
    pub(super) max_sandboxes: usize,
    pub(super) max_connections: Option<usize>,
    pub(super) public_servers: PublicServers,
    pub(super) interprets_everywhere: bool,
    pub(super) machines: Machines,
    slots: Arc<Semaphore>,
    pub(super) sandboxes: Mutex<BTreeMap<String, Arc<Sandbox>>>,
    pub(super) snapshots: Snapshots,
    pub(super) catalogue: api::Catalogue,
    pub(super) secrets: api::Secrets,
    pub(super) events: api::Events,
    pub(super) volumes: volumes::Volumes,
    pub(super) attempts: api::Attempts,
    pub(super) interruptions: Mutex<Vec<Interruption>>,
    pub(super) transitions_held: watch::Sender<bool>,
    pub(super) shutdown: Shutdown,
}

impl Platform {
    pub(super) fn new(settings: StandInBuilder) -> io::Result<Self> {
        let version = settings.envd_version.as_deref().unwrap_or(ENVD_VERSION);
        let max_sandboxes =
            settings.max_sandboxes.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Ok(Self {
            api_key: format!("e2b_{:040x}", fastrand::u128(..)),
            envd_version: Version::parse(version).map_err(io::Error::other)?,
            plan: settings.plan,
            create_rate: CreateRate::default(),
            tls: settings.tls,
            max_sandboxes,
            max_connections: settings.max_connections,
            public_servers: settings.public_servers,
            interprets_everywhere: settings.interprets_everywhere,
            machines: Machines::new(settings.home)?,
            slots: Arc::new(Semaphore::new(max_sandboxes)),
            sandboxes: Mutex::default(),
            snapshots: Snapshots::default(),
            catalogue: api::Catalogue::default(),
            secrets: api::Secrets::default(),
            events: api::Events::default(),
            volumes: volumes::Volumes::default(),
            attempts: api::Attempts::default(),
            interruptions: Mutex::default(),
            transitions_held: watch::Sender::new(false),
            shutdown: Shutdown::default(),
        })
    }

    pub(super) fn sandbox(&self, id: &str) -> Option<Arc<Sandbox>> {
        lock(&self.sandboxes).get(id).cloned()
    }

    pub(super) fn all_sandboxes(&self) -> Vec<Arc<Sandbox>> {
        lock(&self.sandboxes).values().cloned().collect()
    }

    /// Room for one more running sandbox. Unlike the rate limiter, the cap names no time to wait.
    pub(super) fn take_slot(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        Arc::clone(&self.slots).try_acquire_owned().map_err(|_| {
            let reached = "you have reached the maximum number of concurrent sandboxes";
            Refusal::new(429, format!("{reached} ({})", self.max_sandboxes))
        })
    }

    pub(super) fn require(&self, feature: Feature, what: &str) -> Result<(), Refusal> {
        if feature.is_in(&self.envd_version) {
            return Ok(());
        }
        Err(Refusal::new(400, format!("{what} need a newer envd; rebuild the template")))
    }
}

impl Service for Platform {
    async fn serve(self: Arc<Self>, call: Call) -> Answer {
        if proxy::claims(&call) {
            proxy::serve(&self, &call).await
        } else if call.path().starts_with("/volumecontent/") {
            volumes::serve_content(&self.volumes, &call).await
        } else {
            api::serve(&self, &call).await.unwrap_or_else(Answer::from)
        }
    }

    async fn close(&self) {
        if let Err(failure) = self.machines.sweep().await
            && failure.kind() != sandplug_sandbox::FailureKind::Unsupported
        {
            eprintln!("sandplug-standin: {failure}");
        }
    }
}

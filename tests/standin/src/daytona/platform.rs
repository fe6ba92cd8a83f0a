//! One project's share of Daytona.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, OnceLock},
};

use serde_json::Value;
use tokio::sync::watch;

use super::{Habit, StandInBuilder, api, preview, sandbox::Sandbox, tokens::Tokens, toolbox};
use crate::{
    machine::Machines,
    server::{Answer, Call, Service, Shutdown, lock, scheme},
};

pub(super) struct Platform {
    pub(super) settings: StandInBuilder,
    pub(super) address: OnceLock<SocketAddr>,
    pub(super) tokens: Tokens,
    pub(super) machines: Machines,
    /// Oldest first. The deleted ones stay.
    pub(super) sandboxes: Mutex<Vec<Arc<Sandbox>>>,
    pub(super) artifacts: Mutex<Vec<Arc<api::Artifact>>>,
    pub(super) volumes: Mutex<Vec<Arc<api::Volume>>>,
    pub(super) contexts: api::Contexts,
    pub(super) secrets: api::Secrets,
    pub(super) attempts: api::Attempts,
    pub(super) build: watch::Sender<api::Build>,
    /// Marks every change of a status.
    pub(super) news: watch::Sender<()>,
    pub(super) shutdown: Shutdown,
}

impl Platform {
    pub(super) fn new(mut settings: StandInBuilder) -> io::Result<Self> {
        Ok(Self {
            machines: Machines::new(settings.home.take())?,
            settings,
            address: OnceLock::new(),
            tokens: Tokens::new(),
            sandboxes: Mutex::default(),
            artifacts: Mutex::new(api::Artifact::provided()),
            volumes: Mutex::default(),
            contexts: api::Contexts::default(),
            secrets: api::Secrets::default(),
            attempts: api::Attempts::default(),
            build: watch::Sender::default(),
            news: watch::Sender::default(),
            shutdown: Shutdown::default(),
        })
    }

    pub(super) fn has(&self, habit: Habit) -> bool {
        habit.is_in(self.settings.seed)
    }

    pub(super) fn accepted(&self, value: &Value) -> Answer {
        Answer::json(if self.has(Habit::AcceptsWith202) { 202 } else { 200 }, value)
    }

    pub(super) fn port(&self) -> u16 {
        self.address.get().map_or(0, SocketAddr::port)
    }

    pub(super) fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", scheme(self.settings.tls.as_ref()), self.port())
    }

    pub(super) fn sandbox(&self, id: &str) -> Option<Arc<Sandbox>> {
        lock(&self.sandboxes).iter().find(|sandbox| sandbox.id == id).cloned()
    }

    pub(super) fn living(&self) -> Vec<Arc<Sandbox>> {
        lock(&self.sandboxes).iter().filter(|sandbox| !sandbox.has_ended()).cloned().collect()
    }
}

impl Service for Platform {
    async fn serve(self: Arc<Self>, call: Call) -> Answer {
        let outcome = if let Some((port, name)) = preview::addressee(&call) {
            preview::serve(&self, &call, port, name).await.map_err(|it| it.said_by("DAYTONA_PROXY"))
        } else if call.path().starts_with("/toolbox/") {
            toolbox::serve(&self, &call).await
        } else {
            api::serve(&self, &call).await
        };
        outcome.unwrap_or_else(Answer::from)
    }

    async fn close(&self) {
        // Each holds the platform.
        lock(&self.sandboxes).clear();
        if let Err(failure) = self.machines.sweep().await
            && failure.kind() != sandplug_sandbox::FailureKind::Unsupported
        {
            eprintln!("sandplug-standin: {failure}");
        }
    }
}

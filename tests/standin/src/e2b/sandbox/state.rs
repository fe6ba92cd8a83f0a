//! What a sandbox was asked to be, and what it is now.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use sandplug_sandbox::Mount;

use crate::e2b::{envd::Envd, network::Network, random_name, templates::Template};
use crate::server::Connections;

#[derive(Clone)]
pub(in crate::e2b) struct Settings {
    pub(in crate::e2b) template: Template,
    /// The local snapshot that its files start from.
    pub(in crate::e2b) image: Option<String>,
    pub(in crate::e2b) lifetime: Duration,
    pub(in crate::e2b) size: Size,
    pub(in crate::e2b) metadata: BTreeMap<String, String>,
    pub(in crate::e2b) env_vars: BTreeMap<String, String>,
    pub(in crate::e2b) network: Network,
    /// How it is paused at its timeout, unless it is killed.
    pub(in crate::e2b) auto_pause: Option<Mode>,
    pub(in crate::e2b) auto_resume: bool,
    pub(in crate::e2b) retention: Option<Duration>,
    pub(in crate::e2b) mounts: Vec<VolumeMount>,
}

#[derive(Clone, Copy)]
pub(in crate::e2b) struct Size {
    pub(in crate::e2b) cpus: u32,
    pub(in crate::e2b) memory_mb: u32,
}

#[derive(Clone)]
pub(in crate::e2b) struct VolumeMount {
    pub(in crate::e2b) name: String,
    pub(in crate::e2b) local: Mount,
}

/// What a pause or a snapshot keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::e2b) enum Mode {
    Full,
    Filesystem,
}

impl Mode {
    /// From a request's `memory`, which is true by default.
    pub(in crate::e2b) fn with_memory(memory: Option<bool>) -> Self {
        if memory == Some(false) { Self::Filesystem } else { Self::Full }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::e2b) enum Phase {
    Running,
    /// For a snapshot or a fork. It runs on afterwards.
    Saving,
    Pausing,
    Paused(Mode),
}

#[derive(Clone)]
pub(in crate::e2b) struct State {
    pub(in crate::e2b) settings: Arc<Settings>,
    pub(in crate::e2b) traffic_token: Option<String>,
    pub(in crate::e2b) phase: Phase,
    /// The start of its latest run, which a resume moves.
    pub(in crate::e2b) started_at: DateTime<Utc>,
    /// The end of that run.
    pub(in crate::e2b) end_at: DateTime<Utc>,
    /// The end of its retention, while it is paused.
    pub(in crate::e2b) expires_at: Option<DateTime<Utc>>,
    pub(in crate::e2b) envd: Arc<Envd>,
    pub(in crate::e2b) connections: Connections,
}

impl State {
    pub(super) fn new(settings: Settings, envd: Arc<Envd>, connections: Connections) -> Self {
        let now = Utc::now();
        Self {
            traffic_token: settings.network.is_private().then(|| random_name(64)),
            phase: Phase::Running,
            started_at: now,
            end_at: now + settings.lifetime,
            expires_at: None,
            settings: Arc::new(settings),
            envd,
            connections,
        }
    }

    /// As the API sees it: from the moment that a pause begins.
    pub(in crate::e2b) fn is_paused(&self) -> bool {
        matches!(self.phase, Phase::Pausing | Phase::Paused(_))
    }

    /// Whether restoring its memory would bring back a dead envd.
    pub(in crate::e2b) fn is_unresponsive(&self) -> bool {
        self.phase == Phase::Paused(Mode::Full) && self.envd.has_died()
    }

    /// Until its timeout or the end of its retention, if one of them is coming.
    pub(super) fn time_left(&self) -> Duration {
        let deadline =
            if self.phase == Phase::Running { Some(self.end_at) } else { self.expires_at };
        deadline.map_or(Duration::MAX, |at| (at - Utc::now()).to_std().unwrap_or_default())
    }

    pub(super) fn restart_retention(&mut self) {
        let retention = self.settings.retention.filter(|_| self.is_paused());
        self.expires_at = retention.map(|retention| Utc::now() + retention);
    }
}

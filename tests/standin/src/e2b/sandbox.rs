//! A sandbox's life, from its start to its end.

use std::{io, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use semver::Version;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Platform,
    api::Settings,
    envd::{Feature, Processes, Watchers},
    random_name,
};
use crate::{machine::Machine, server::lock};

pub(super) struct Sandbox {
    pub(super) id: String,
    pub(super) settings: Settings,
    pub(super) envd_version: Version,
    /// An envd too old to check a token gets none.
    pub(super) access_token: Option<String>,
    pub(super) traffic_token: Option<String>,
    pub(super) started_at: DateTime<Utc>,
    end_at: watch::Sender<DateTime<Utc>>,
    pub(super) machine: Machine,
    pub(super) processes: Processes,
    pub(super) watchers: Watchers,
    /// Comes before its processes die, so that nobody hears of their deaths.
    pub(super) ending: CancellationToken,
    destroyed: CancellationToken,
}

impl Sandbox {
    pub(super) async fn start(
        platform: &Arc<Platform>,
        settings: Settings,
    ) -> io::Result<Arc<Self>> {
        let shutdown_waits = platform.shutdown.awaited.token();
        if platform.shutdown.begun.is_cancelled() {
            return Err(io::Error::other("the stand-in is shutting down"));
        }
        let machine = platform.machines.create(settings.lifetime()).await?;
        let started_at = Utc::now();
        let sandbox = Arc::new(Self {
            id: format!("i{}", random_name(20)),
            envd_version: platform.envd_version.clone(),
            access_token: Feature::Token.is_in(&platform.envd_version).then(|| random_name(64)),
            traffic_token: settings.is_private().then(|| random_name(64)),
            started_at,
            end_at: watch::Sender::new(started_at + settings.lifetime()),
            settings,
            machine,
            processes: Processes::default(),
            watchers: Watchers::default(),
            ending: platform.shutdown.begun.child_token(),
            destroyed: CancellationToken::new(),
        });
        lock(&platform.sandboxes).insert(sandbox.id.clone(), Arc::clone(&sandbox));

        let (platform, this) = (Arc::clone(platform), Arc::clone(&sandbox));
        tokio::spawn(async move {
            this.ending.run_until_cancelled(this.expiry()).await;
            lock(&platform.sandboxes).remove(&this.id);
            this.ending.cancel();
            this.machine.destroy().await;
            this.destroyed.cancel();
            drop(shutdown_waits);
        });
        Ok(sandbox)
    }

    pub(super) fn has(&self, feature: Feature) -> bool {
        feature.is_in(&self.envd_version)
    }

    pub(super) fn end_at(&self) -> DateTime<Utc> {
        *self.end_at.borrow()
    }

    pub(super) async fn end_in(&self, lifetime: Duration) {
        self.end_at.send_replace(Utc::now() + lifetime);
        self.machine.expect_end_in(lifetime).await;
    }

    pub(super) async fn kill(&self) {
        self.ending.cancel();
        self.destroyed.cancelled().await;
    }

    async fn expiry(&self) {
        let mut changes = self.end_at.subscribe();
        while let Ok(left) = (self.end_at() - Utc::now()).to_std() {
            let _ = tokio::time::timeout(left, changes.changed()).await;
        }
    }
}

//! Volumes, and the tokens that open their content.

mod content;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use chrono::{DateTime, Utc};
use sandplug_sandbox::{Files, SandboxPath, Stored};

pub(super) use self::content::serve as serve_content;
use super::{Refusal, random_name};
use crate::{machine::Machines, server::lock};

const TOKEN_LIFETIME: Duration = Duration::from_hours(1);

pub(super) struct Volume {
    pub(super) id: String,
    pub(super) name: String,
    /// The local volume.
    pub(super) disk: Stored,
    files: Arc<dyn Files>,
    /// The uid and gid that paths were given. The files themselves all have one owner.
    owners: Mutex<BTreeMap<SandboxPath, (u32, u32)>>,
}

#[derive(Default)]
pub(super) struct Volumes {
    all: Mutex<Vec<Arc<Volume>>>,
    /// The volume that each token opens, and until when.
    tokens: Mutex<HashMap<String, (String, DateTime<Utc>)>>,
}

impl Volumes {
    pub(super) async fn create(
        &self,
        machines: &Machines,
        name: String,
    ) -> Result<Arc<Volume>, Refusal> {
        let (disk, files) = machines.create_disk().await?;
        let hex = |digits| std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect();
        let id = [8, 4, 4, 4, 12].map::<_, String>(hex).join("-");
        let volume = Arc::new(Volume { id, name, disk, files, owners: Mutex::default() });
        if self.add(&volume) {
            return Ok(volume);
        }
        machines.discard_disk(&volume.disk.id).await;
        Err(Refusal::new(400, format!("Volume with name '{}' already exists", volume.name)))
    }

    /// Unless its name is taken.
    fn add(&self, volume: &Arc<Volume>) -> bool {
        let mut all = lock(&self.all);
        let is_new = all.iter().all(|other| other.name != volume.name);
        all.extend(is_new.then(|| Arc::clone(volume)));
        is_new
    }

    pub(super) fn all(&self) -> Vec<Arc<Volume>> {
        lock(&self.all).clone()
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Volume>> {
        lock(&self.all).iter().find(|volume| volume.id == id).cloned()
    }

    /// Even while it is mounted.
    pub(super) async fn delete(&self, machines: &Machines, volume: &Volume) {
        lock(&self.all).retain(|other| other.id != volume.id);
        machines.discard_disk(&volume.disk.id).await;
    }

    pub(super) fn issue_token(&self, volume: &Volume) -> String {
        let (token, now) = (random_name(64), Utc::now());
        let mut tokens = lock(&self.tokens);
        tokens.retain(|_, (_, expiry)| *expiry > now);
        tokens.insert(token.clone(), (volume.id.clone(), now + TOKEN_LIFETIME));
        token
    }

    fn opens(&self, token: &str, id: &str) -> bool {
        lock(&self.tokens).get(token).is_some_and(|(own, expiry)| own == id && *expiry > Utc::now())
    }

    pub(super) fn pass_time(&self, time: Duration) {
        lock(&self.tokens).values_mut().for_each(|(_, expiry)| *expiry -= time);
    }
}

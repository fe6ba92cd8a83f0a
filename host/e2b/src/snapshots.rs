//! Snapshots and forks. To E2B, a snapshot is a kind of template.

use std::{future::ready, sync::Arc};

use futures::TryStreamExt;
use reqwest::Method;
use sandplug_sandbox::{
    Failure, FailureKind, ForkSpec, Result, Sandbox, Snapshots, Stored, async_trait, check_name,
    feature,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    E2bSandbox,
    api::{
        Answer, Api, CONFLICT, INVALID, MISSING, collect, sandbox_path, segment,
        wire::{self, Access, Record},
    },
    http::{Refusal, malformed, without_nulls},
    lifecycle::retention_seconds,
};

const ROUTE: &str = "/snapshots";
const FORKS_PER_REQUEST: usize = 20;

#[derive(Deserialize)]
struct Snapshot {
    #[serde(rename = "snapshotID")]
    id: String,
    names: Option<Vec<String>>,
}

impl From<Snapshot> for Stored {
    /// E2B turns `name` into `project/name:tag`.
    fn from(Snapshot { id, names }: Snapshot) -> Self {
        let full = names.iter().flatten().next().unwrap_or(&id);
        let tagged = full.rsplit_once('/').map_or(full.as_str(), |(_, tagged)| tagged);
        Self::new(&id, tagged.split_once(':').map_or(tagged, |(name, _)| name))
    }
}

#[derive(Deserialize)]
struct Fork {
    sandbox: Option<Access>,
    error: Option<Refusal>,
}

#[async_trait]
impl Snapshots for Api {
    async fn create(&self, sandbox: &str, name: &str, memory: Option<bool>) -> Result<Stored> {
        check_name(name)?;
        self.source(sandbox).await?;
        // E2B would replace it.
        if self.first_snapshot(name, |found| found.name == name).await?.is_some() {
            let message = format!("there is a snapshot `{name}` already; choose another name");
            return Err(Failure::new(FailureKind::Conflict, "snapshot.exists", message));
        }
        let body = without_nulls(json!({ "name": name, "memory": memory }));
        let saved = self.capture(sandbox, "snapshots", &body).await;
        // Only the answer may have been lost.
        if let Err(failure) = &saved
            && matches!(failure.kind(), FailureKind::Timeout | FailureKind::Unavailable)
            && let Ok(Some(stray)) = self.first_snapshot(name, |found| found.name == name).await
        {
            return Ok(stray);
        }
        Ok(saved?.json::<Snapshot>()?.into())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let all = self.items::<Snapshot>(ROUTE, Vec::new()).map_ok(Stored::from);
        let wanted = all.try_filter(|stored| ready(stored.name.starts_with(prefix)));
        collect(wanted, "snapshot.too-many").await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        // The route deletes any template.
        let (Some(_), Some(segment)) = (self.snapshot(id).await?, segment(id)) else {
            return Ok(());
        };
        match self.find(self.request(Method::DELETE, &format!("/templates/{segment}"))).await {
            Err(failure) if matches!(failure.code(), INVALID | CONFLICT) => {
                let message = format!("sandboxes still use snapshot `{id}`; destroy them first");
                Err(Failure::new(FailureKind::Conflict, "snapshot.in-use", message))
            }
            deleted => deleted.map(drop),
        }
    }

    async fn fork(&self, sandbox: &str, spec: &ForkSpec) -> Result<Vec<Result<Arc<dyn Sandbox>>>> {
        spec.check()?;
        if spec.memory == Some(false) {
            let advice = "start sandboxes from a snapshot without memory instead";
            return Err(Failure::unsupported(feature::FORKS_WITHOUT_MEMORY, advice));
        }
        let may_wake = self.source(sandbox).await?.may_wake();
        let (wanted, mut forks) = (spec.count as usize, Vec::new());
        while forks.len() < wanted {
            let count = FORKS_PER_REQUEST.min(wanted - forks.len());
            match self.fork_batch(sandbox, count, spec).await {
                Ok(batch) => {
                    for fork in batch {
                        forks.push(self.adopt_fork(fork, spec, may_wake).await);
                    }
                }
                Err(failure) if forks.is_empty() => return Err(failure),
                // The earlier ones run, so the caller must get them.
                Err(failure) => forks.resize(wanted, Err(failure)),
            }
        }
        Ok(forks)
    }
}

impl Api {
    /// The snapshot with exactly this id. Other templates are not listed as snapshots.
    pub(crate) async fn snapshot(&self, id: &str) -> Result<Option<Stored>> {
        if segment(id).is_none() {
            return Ok(None);
        }
        self.first_snapshot(id, |found| found.id == id).await
    }

    pub(crate) async fn snapshot_named(&self, name: &str) -> Result<Option<Stored>> {
        self.first_snapshot(name, |found| found.name == name).await
    }

    async fn first_snapshot(
        &self,
        name_or_id: &str,
        is_wanted: impl FnMut(&Stored) -> bool,
    ) -> Result<Option<Stored>> {
        match self.page::<Snapshot>(ROUTE, &vec![("name", name_or_id.into())], None).await {
            Ok((found, _)) => Ok(found.into_iter().map(Stored::from).find(is_wanted)),
            // It is malformed, or another project's.
            Err(failure) if failure.code() == INVALID => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Refuses a sandbox that cannot be copied.
    async fn source(&self, id: &str) -> Result<Record> {
        let record = self.detail(id).await?.record;
        if record.rests() {
            return Err(Failure::not_running(id));
        }
        if record.has_volumes() {
            let message = "on E2B, a snapshot or fork would keep the sandbox's volumes mounted; \
                use a sandbox that has no volumes";
            return Err(Failure::new(FailureKind::Unsupported, "snapshots.volumes", message));
        }
        Ok(record)
    }

    async fn capture(&self, id: &str, route: &str, body: &Value) -> Result<Answer> {
        let request = self.keyed_post(&format!("{}/{route}", sandbox_path(id)?))?;
        match self.send(request.json(body)).await {
            // It may have been paused since: a snapshot then says 404, and a fork 409.
            Err(failure) if matches!(failure.code(), MISSING | CONFLICT) => {
                self.source(id).await.and(Err(failure))
            }
            answer => answer,
        }
    }

    async fn fork_batch(&self, id: &str, count: usize, spec: &ForkSpec) -> Result<Vec<Fork>> {
        // Left out, the timeout is 15 seconds.
        let body = json!({ "count": count, "timeout": wire::seconds(spec.lifetime) });
        let mut forks: Vec<Fork> = self.capture(id, "fork", &body).await?.json()?;
        forks.resize_with(count, || Fork { sandbox: None, error: None });
        Ok(forks)
    }

    async fn adopt_fork(
        &self,
        fork: Fork,
        spec: &ForkSpec,
        may_wake: bool,
    ) -> Result<Arc<dyn Sandbox>> {
        match (fork.sandbox, fork.error) {
            (Some(access), _) => {
                let sandbox = E2bSandbox::adopt(self, access, may_wake).await?;
                // The request for forks takes no retention.
                if let Some(age) = spec.max_age
                    && let Err(failure) = sandbox.set_retention(retention_seconds(age)).await
                {
                    let _ = sandbox.destroy().await;
                    return Err(failure);
                }
                Ok(Arc::new(sandbox))
            }
            (None, Some(refusal)) => {
                let status = refusal.code.as_u64().and_then(|code| code.try_into().ok());
                Err(self.failure(&Refusal { status: status.unwrap_or(500), ..refusal }))
            }
            (None, None) => Err(malformed("no result for a fork")),
        }
    }
}

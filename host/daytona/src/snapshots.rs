//! Snapshots and forks. To Daytona, a snapshot without memory is a captured image.

use std::{future::ready, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder};
use sandplug_remote::{
    collect,
    http::{Replay, reason},
    segment,
};
use sandplug_sandbox::{
    Failure, FailureKind, ForkSpec, Lifecycle, Result, Sandbox, Snapshots, Stored, Timers,
    async_trait, check_name,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    DaytonaSandbox,
    api::{
        Api, Outages, Record, keyed,
        status::{RUNNING, STOPPED},
    },
    create::Accepted,
    http::{DAYTONA, without_nulls},
    lifecycle,
};

const FORKS_AT_ONCE: usize = 8;
const CAPTURE_TIME: Duration = Duration::from_mins(30);
const LONGEST_HOLD: Duration = Duration::from_secs(30);
const POLL_SPACING: Duration = Duration::from_millis(200);

/// What a snapshot holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Capture {
    Memory,
    Files,
}

impl Capture {
    /// By its id. Daytona's routes take names too, which must not pass for one.
    pub(crate) fn of(id: &str) -> Option<Self> {
        segment(id).filter(|segment| segment == id)?;
        match id.split_once('_')?.0 {
            "snap" => Some(Self::Memory),
            "img" => Some(Self::Files),
            _ => None,
        }
    }

    fn route(self) -> &'static str {
        match self {
            Self::Memory => "/snapshots",
            Self::Files => "/images",
        }
    }
}

/// A snapshot or an image.
#[derive(Deserialize)]
struct Artifact {
    id: String,
    name: Option<String>,
    status: String,
    origin: Option<String>,
    error: Option<String>,
}

impl Artifact {
    /// An image that was built or pulled is a template.
    fn is_snapshot(&self) -> bool {
        self.origin.as_deref().is_none_or(|origin| origin == "capture")
    }
}

#[async_trait]
impl Snapshots for Api {
    async fn create(&self, sandbox: &str, name: &str, memory: Option<bool>) -> Result<Stored> {
        check_name(name)?;
        let source = self.source(sandbox).await?;
        let has_memory = memory.unwrap_or(!source.is_mac());
        let route = if has_memory { Capture::Memory } else { Capture::Files }.route();
        let request = self.about(sandbox, Method::POST, route)?.json(&json!({ "name": name }));
        let Artifact { id, .. } = self.exchange(request, Replay::Unsafe).await?;
        let ready = DAYTONA.within(CAPTURE_TIME, self.await_capture(&id)).await.flatten();
        if ready.is_err() {
            let _ = Snapshots::delete(self, &id).await;
        }
        ready.map(|()| Stored::new(id, name))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let all = self.listed(Capture::Memory.route(), Vec::new());
        let all = all.chain(self.listed(Capture::Files.route(), Vec::new()));
        let named = all.try_filter_map(|found: Artifact| {
            let is_snapshot = found.is_snapshot();
            let name = found.name.filter(|name| is_snapshot && name.starts_with(prefix));
            ready(Ok(name.map(|name| Stored::new(found.id, name))))
        });
        collect(named, "snapshot.too-many").await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let requests = self.artifact(Method::GET, id).zip(self.artifact(Method::DELETE, id));
        let Some((read, delete)) = requests else { return Ok(()) };
        let deleted = async {
            if self.call::<Artifact>(read).await?.is_snapshot() {
                let IgnoredAny = self.call(delete).await?;
            }
            Ok::<_, crate::http::Error>(())
        };
        match deleted.await {
            Err(error) if error.status() == Some(409) => {
                let message = format!("snapshot {id} is in use; destroy its sandboxes first");
                Err(Failure::new(FailureKind::Conflict, "snapshot.in-use", message))
            }
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn fork(&self, sandbox: &str, spec: &ForkSpec) -> Result<Vec<Result<Arc<dyn Sandbox>>>> {
        spec.check()?;
        lifecycle::refuse_retention(spec.max_age)?;
        let source = self.source(sandbox).await?;
        if !source.is_persistent() {
            return Err(lifecycle::ephemeral());
        }
        let policy = lifecycle::first_policy(spec.lifetime, &Timers::default(), true)?;
        let body = without_nulls(json!({ "memory": spec.memory }));
        let forks =
            stream::iter(0..spec.count).map(|_| self.fork_once(&source, &body, &policy, spec));
        Ok(forks.buffered(FORKS_AT_ONCE).collect().await)
    }
}

impl Api {
    async fn source(&self, id: &str) -> Result<Record> {
        let record = self.find(id, &[]).await?.ok_or_else(|| Failure::no_such_sandbox(id))?;
        // Daytona copies a Mac only once it has stopped.
        if record.is_mac() { Ok(record) } else { record.require_running() }
    }

    fn artifact(&self, method: Method, id: &str) -> Option<RequestBuilder> {
        Some(self.request(method, &format!("{}/{id}", Capture::of(id)?.route())))
    }

    async fn await_capture(&self, id: &str) -> Result<()> {
        let hold = (self.timeout / 2).min(LONGEST_HOLD).as_millis().to_string();
        let mut outages = Outages::default();
        loop {
            let request = self.artifact(Method::GET, id);
            let request =
                request.ok_or_else(|| DAYTONA.malformed("an id in an unexpected format"))?;
            let asked = self.call(request.query(&[("wait", "ready"), ("timeout_ms", &hold)]));
            let Some::<Artifact>(found) = outages.tolerate(asked.await.map_err(Into::into)).await?
            else {
                continue;
            };
            match found.status.as_str() {
                "ready" => return Ok(()),
                "failed" => {
                    let cause = reason(0, found.error.as_deref().unwrap_or("failed"), None);
                    let message = format!("Daytona could not take the snapshot: {cause}");
                    return Err(Failure::new(FailureKind::Failed, "snapshot.failed", message));
                }
                _ => sleep(POLL_SPACING).await,
            }
        }
    }

    async fn fork_once(
        &self,
        source: &Record,
        body: &Value,
        policy: &Value,
        spec: &ForkSpec,
    ) -> Result<Arc<dyn Sandbox>> {
        let request = keyed(self.about(&source.id, Method::POST, "/fork")?)?.json(body);
        let accepted: Accepted = self.call(request).await?;
        // Whether labels and timers are inherited is not published.
        let prepare = |fork: DaytonaSandbox| async move {
            fork.put_labels(&source.labels.clone().unwrap_or_default()).await?;
            // It lands resting, and Daytona then starts it only if its source runs.
            if source.status == RUNNING {
                self.arrive(fork.id(), RUNNING, Record::has_ended).await?.require_running()?;
            } else {
                self.arrive(fork.id(), STOPPED, Record::has_ended).await?;
                fork.resume(spec.lifetime).await?;
            }
            fork.set_policy(policy).await
        };
        Ok(Arc::new(accepted.adopt(self, prepare).await?))
    }
}

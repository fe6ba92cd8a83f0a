//! A provider that notes what reaches it, around the local one.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use sandplug::{
    local::Local,
    sandbox::{
        ConnectionCount, Egress, Files, ForkSpec, Interpreter, Labels, Lifecycle, Network,
        Placeholder, Ports, Processes, Provider, Result, Sandbox, SandboxInfo, SandboxSpec,
        SecretProxy, Snapshots, Stored, Telemetry, Timers, Volumes, async_trait,
    },
};
use tokio::sync::{RwLock, watch};

pub(crate) struct Recording {
    pub(crate) local: Local,
    pub(crate) specs: Mutex<Vec<SandboxSpec>>,
    pub(crate) calls: watch::Sender<Vec<&'static str>>,
    /// Creates, forks, and new snapshots and volumes don't answer while a test holds this for writing.
    pub(crate) hold: RwLock<()>,
    made: Mutex<Vec<Stored>>,
}

impl Recording {
    pub(crate) fn new(local: Local) -> Self {
        Self {
            local,
            specs: Mutex::default(),
            calls: watch::Sender::default(),
            hold: RwLock::default(),
            made: Mutex::default(),
        }
    }

    /// How often something was asked for, by the word that this file notes it under.
    pub(crate) fn count(&self, call: &str) -> usize {
        self.calls.borrow().iter().filter(|made| **made == call).count()
    }

    pub(crate) async fn until(&self, call: &str) {
        self.calls.subscribe().wait_for(|calls| calls.contains(&call)).await.unwrap();
    }

    /// The snapshots and volumes that were made through this, and still exist.
    pub(crate) async fn stored(&self) -> Result<Vec<Stored>> {
        let mut all = self.local.snapshots()?.list("").await?;
        all.extend(self.local.volumes()?.list("").await?);
        all.retain(|stored| self.made.lock().unwrap().contains(stored));
        Ok(all)
    }

    fn note(&self, call: &'static str) {
        self.calls.send_modify(|calls| calls.push(call));
    }

    async fn answer<T>(&self, call: &'static str, answer: T) -> T {
        self.note(call);
        let _turn = self.hold.read().await;
        answer
    }

    async fn answer_stored(&self, call: &'static str, made: Result<Stored>) -> Result<Stored> {
        self.made.lock().unwrap().extend(made.clone());
        self.answer(call, made).await
    }

    fn record(&self, sandbox: Arc<dyn Sandbox>) -> Arc<dyn Sandbox> {
        Arc::new(Recorded { sandbox, calls: self.calls.clone() })
    }
}

#[async_trait]
impl Provider for Recording {
    fn name(&self) -> &'static str {
        "recording"
    }

    fn supports(&self, feature: &str) -> bool {
        self.local.supports(feature)
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        self.specs.lock().unwrap().push(spec.clone());
        Ok(self.record(self.answer("create", self.local.create(spec).await).await?))
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        Ok(self.record(self.local.open(id).await?))
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        self.local.list(labels).await
    }

    async fn flush(&self) -> Result<()> {
        self.note("flush");
        self.local.flush().await
    }

    fn snapshots(&self) -> Result<&dyn Snapshots> {
        Ok(self)
    }

    fn templates(&self) -> Result<&dyn sandplug::sandbox::Templates> {
        self.local.templates()
    }

    fn volumes(&self) -> Result<&dyn Volumes> {
        Ok(self)
    }
}

#[async_trait]
impl Snapshots for Recording {
    async fn create(&self, sandbox: &str, name: &str, memory: Option<bool>) -> Result<Stored> {
        let made = self.local.snapshots()?.create(sandbox, name, memory).await;
        self.answer_stored("snapshot", made).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        self.local.snapshots()?.list(prefix).await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let deleted = self.local.snapshots()?.delete(id).await;
        self.note("delete-snapshot");
        deleted
    }

    async fn fork(&self, sandbox: &str, spec: &ForkSpec) -> Result<Vec<Result<Arc<dyn Sandbox>>>> {
        let forks = self.answer("fork", self.local.snapshots()?.fork(sandbox, spec).await).await?;
        Ok(forks.into_iter().map(|fork| Ok(self.record(fork?))).collect())
    }
}

#[async_trait]
impl Volumes for Recording {
    async fn create(&self, name: &str) -> Result<Stored> {
        self.answer_stored("create-volume", self.local.volumes()?.create(name).await).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        self.local.volumes()?.list(prefix).await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let deleted = self.local.volumes()?.delete(id).await;
        self.note("delete-volume");
        deleted
    }

    async fn files(&self, id: &str) -> Result<Arc<dyn Files>> {
        self.note("volume-files");
        self.local.volumes()?.files(id).await
    }
}

struct Recorded {
    sandbox: Arc<dyn Sandbox>,
    calls: watch::Sender<Vec<&'static str>>,
}

impl Recorded {
    fn note(&self, call: &'static str) -> &dyn Sandbox {
        self.calls.send_modify(|calls| calls.push(call));
        &*self.sandbox
    }
}

#[async_trait]
impl Sandbox for Recorded {
    fn id(&self) -> &str {
        self.sandbox.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        self.sandbox.info().await
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        self.note("lifetime").set_lifetime(lifetime).await
    }

    async fn destroy(&self) -> Result<()> {
        let destroyed = self.sandbox.destroy().await;
        self.note("destroy");
        destroyed
    }

    async fn set_labels(&self, labels: &Labels) -> Result<()> {
        self.note("set-labels").set_labels(labels).await
    }

    async fn update_env(&self, changes: &BTreeMap<String, Option<String>>) -> Result<()> {
        self.note("update-env").update_env(changes).await
    }

    fn lifecycle(&self) -> Result<&dyn Lifecycle> {
        Ok(self)
    }

    fn egress(&self) -> Result<&dyn Egress> {
        Ok(self)
    }

    fn ports(&self) -> Result<&dyn Ports> {
        self.note("ports").ports()
    }

    fn telemetry(&self) -> Result<&dyn Telemetry> {
        self.note("telemetry").telemetry()
    }

    fn interpreter(&self) -> Result<Arc<dyn Interpreter>> {
        self.note("interpreter").interpreter()
    }

    fn processes(&self) -> Result<&dyn Processes> {
        self.note("processes").processes()
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        self.note("files").files(user)
    }
}

#[async_trait]
impl Lifecycle for Recorded {
    async fn pause(&self) -> Result<()> {
        self.note("pause").lifecycle()?.pause().await
    }

    async fn stop(&self) -> Result<()> {
        self.note("stop").lifecycle()?.stop().await
    }

    async fn resume(&self, lifetime: Duration) -> Result<()> {
        self.note("resume").lifecycle()?.resume(lifetime).await
    }

    async fn set_timers(&self, timers: &Timers) -> Result<()> {
        self.note("set-timers").lifecycle()?.set_timers(timers).await
    }

    async fn reset_idle_timer(&self) -> Result<()> {
        self.note("reset-idle").lifecycle()?.reset_idle_timer().await
    }
}

#[async_trait]
impl Egress for Recorded {
    async fn rules(&self) -> Result<Network> {
        self.sandbox.egress()?.rules().await
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        self.note("set-rules").egress()?.set_rules(rules).await
    }

    async fn take_connections(&self) -> Result<Vec<ConnectionCount>> {
        self.sandbox.egress()?.take_connections().await
    }

    async fn set_placeholders(&self, placeholders: &[Placeholder]) -> Result<()> {
        self.sandbox.egress()?.set_placeholders(placeholders).await
    }

    async fn open_secret_proxy(&self, placeholder: &Placeholder) -> Result<SecretProxy> {
        self.sandbox.egress()?.open_secret_proxy(placeholder).await
    }
}

//! A provider that notes what reaches it, around the local one.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use sandplug::{
    local::Local,
    sandbox::{
        Files, Labels, Processes, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, async_trait,
    },
};
use tokio::sync::{RwLock, watch};

pub(crate) struct Recording {
    pub(crate) local: Local,
    pub(crate) specs: Mutex<Vec<SandboxSpec>>,
    pub(crate) calls: watch::Sender<Vec<&'static str>>,
    /// Creates don't answer while a test holds this for writing.
    pub(crate) hold: RwLock<()>,
}

impl Recording {
    pub(crate) fn new(local: Local) -> Self {
        Self {
            local,
            specs: Mutex::default(),
            calls: watch::Sender::default(),
            hold: RwLock::default(),
        }
    }

    /// How often `create`, `destroy`, `lifetime`, `processes` or `files` was asked for.
    pub(crate) fn count(&self, call: &str) -> usize {
        self.calls.borrow().iter().filter(|made| **made == call).count()
    }

    pub(crate) async fn until(&self, call: &str) {
        self.calls.subscribe().wait_for(|calls| calls.contains(&call)).await.unwrap();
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
        let sandbox = self.local.create(spec).await;
        self.calls.send_modify(|calls| calls.push("create"));
        let _turn = self.hold.read().await;
        Ok(Arc::new(Recorded { sandbox: sandbox?, calls: self.calls.clone() }))
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        self.local.open(id).await
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        self.local.list(labels).await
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

    fn processes(&self) -> Result<&dyn Processes> {
        self.note("processes").processes()
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        self.note("files").files(user)
    }
}

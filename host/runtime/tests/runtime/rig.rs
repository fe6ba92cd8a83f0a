//! A host with the probe plugin, and everything that it tells the embedder.

use std::{
    io,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
};

use anyhow::Result;
use sandplug::{
    AuditEvent, AuditSink, Error, Host, Instance, Plugin, Policy, Report, Start, labels,
    local::Local,
    sandbox::{Command, Home, Provider, SandboxInfo},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::recording::Recording;

pub(crate) fn home() -> Home {
    Home::at(Path::new(env!("CARGO_TARGET_TMPDIR")).join("home"))
}

#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) events: Mutex<Vec<AuditEvent>>,
    pub(crate) broken: AtomicBool,
}

impl AuditSink for Audit {
    fn record(&self, event: &AuditEvent) -> io::Result<()> {
        if self.broken.load(Ordering::Relaxed) && event.action != "tool.call" {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.events.lock().unwrap().push(event.clone());
        Ok(())
    }
}

pub(crate) struct Rig {
    pub(crate) host: Host,
    pub(crate) plugin: Plugin,
    pub(crate) provider: Arc<Recording>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) reports: watch::Sender<Vec<Report>>,
    /// Tells this rig's sandboxes from those of other tests.
    pub(crate) tenant: String,
}

impl Rig {
    pub(crate) async fn new() -> Result<Self> {
        static RIGS: AtomicU32 = AtomicU32::new(0);
        let tenant = format!("{}-{}", std::process::id(), RIGS.fetch_add(1, Ordering::Relaxed));
        let provider = Arc::new(Recording::new(Local::builder().home(home()).build()?));
        let audit = Arc::new(Audit::default());
        let host = Host::builder().home(home()).shared_provider(provider.clone());
        let host = host.audit(audit.clone()).build()?;
        let plugin = host.load(sandplug_test_guests::rust("probe")).await?;
        Ok(Self { host, plugin, provider, audit, reports: watch::Sender::default(), tenant })
    }

    /// An instance under a policy, given without its version line.
    pub(crate) fn start(&self, policy: &str) -> Start {
        let policy: Policy = format!("version = 1\n{policy}").parse().unwrap();
        let reports = self.reports.clone();
        let listener = move |report| reports.send_modify(|reports| reports.push(report));
        self.plugin.start(policy).tenant(&self.tenant).on_report(listener)
    }

    /// An instance that has created its sandbox.
    pub(crate) async fn with_sandbox(&self, policy: &str) -> Result<Instance> {
        let mut instance = self.start(&format!("[sandboxes]\n{policy}")).await?;
        instance.step(json!({ "do": "create" })).await?;
        Ok(instance)
    }

    pub(crate) async fn live(&self) -> Result<Vec<SandboxInfo>> {
        Ok(self.provider.list(&[(labels::TENANT.into(), self.tenant.clone())].into()).await?)
    }

    /// Runs a script in the one sandbox, behind the plugin's back, and returns its output.
    pub(crate) async fn shell(&self, script: &str) -> Result<String> {
        let sandbox = self.provider.open(&self.live().await?[0].id).await?;
        let output = sandbox.processes()?.run(&Command::shell(script)).await?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Completes once the plugin has reported anything.
    pub(crate) async fn reported(&self) {
        self.reports.subscribe().wait_for(|reports| !reports.is_empty()).await.unwrap();
    }
}

pub(crate) trait Steps {
    async fn step(&mut self, step: Value) -> Result<Value, Error>;

    /// The error of a step that must fail.
    async fn refused(&mut self, step: Value) -> Error {
        self.step(step.clone()).await.expect_err(&step.to_string())
    }
}

impl Steps for Instance {
    async fn step(&mut self, step: Value) -> Result<Value, Error> {
        self.call("steps", if step.is_array() { step } else { json!([step]) }).await
    }
}

#[track_caller]
pub(crate) fn assert_says(error: &Error, code: &str, words: &str) {
    assert_eq!(error.code(), code, "{error}");
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

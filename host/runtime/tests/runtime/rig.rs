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
    AuditEvent, AuditSink, Error, Host, HostBuilder, Instance, MemoryStore, Plugin, Policy, Report,
    Start, labels,
    local::Local,
    sandbox::{Command, Home, Provider, SandboxInfo},
};
use sandplug_daytona::Daytona;
use sandplug_standin::daytona::StandIn;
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

impl Audit {
    /// Each allowed action with how it ended. Asserts that it has exactly one, later, outcome.
    pub(crate) fn outcomes(&self) -> Vec<(&'static str, Value)> {
        let events = self.events.lock().unwrap();
        let decisions = events.iter().enumerate().filter(|(_, event)| event.id.is_some());
        let outcomes = decisions.map(|(at, decision)| {
            let is_its = |it: &&AuditEvent| {
                it.decision_id == decision.id && it.instance == decision.instance
            };
            let ends: Vec<_> = events[at..].iter().filter(is_its).collect();
            assert_eq!(ends.len(), 1, "{decision:?}");
            let mut end = json!(ends[0]);
            assert!(end["duration_ms"].is_f64(), "{end}");
            let kept = ["outcome", "error", "exit_code", "signal", "timed_out"];
            end.as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
            (decision.action, end)
        });
        outcomes.collect()
    }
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
        Self::with(|host| host).await
    }

    /// With settings for the host. Unless they say otherwise, its state is in memory.
    pub(crate) async fn with(settings: impl FnOnce(HostBuilder) -> HostBuilder) -> Result<Self> {
        static RIGS: AtomicU32 = AtomicU32::new(0);
        let tenant = format!("{}-{}", std::process::id(), RIGS.fetch_add(1, Ordering::Relaxed));
        let provider = Arc::new(Recording::new(Local::builder().home(home()).build()?));
        let audit = Arc::new(Audit::default());
        let host = Host::builder().home(home()).shared_provider(provider.clone());
        let host =
            settings(host.audit(audit.clone()).state_store(MemoryStore::default())).build()?;
        let plugin = host.load(sandplug_test_guests::rust("probe")).await?;
        Ok(Self { host, plugin, provider, audit, reports: watch::Sender::default(), tenant })
    }

    /// For what the local provider lacks. The stand-in's log takes the place of the recording.
    pub(crate) async fn on_daytona() -> Result<(Self, StandIn)> {
        let standin = StandIn::start()?;
        let daytona = Daytona::builder().vars(standin.env()).build()?;
        Ok((Self::with(|host| host.provider(daytona)).await?, standin))
    }

    pub(crate) async fn on_e2b() -> Result<(Self, sandplug_standin::e2b::StandIn)> {
        let standin = sandplug_standin::e2b::StandIn::start()?;
        let e2b = sandplug_e2b::E2b::builder().vars(standin.env()).build()?;
        Ok((Self::with(|host| host.provider(e2b)).await?, standin))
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

    /// An instance of another tenant, and one of another plugin.
    pub(crate) async fn strangers(&self, policy: &str) -> Result<[Instance; 2]> {
        let tenant = self.start(policy).tenant(format!("{}-other", self.tenant));
        Ok([tenant.await?, self.start(policy).name("other").await?])
    }

    /// Destroys what was kept or lent, so that a test leaves nothing.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let local = &self.provider.local;
        for info in self.live().await? {
            match local.open(&info.id).await {
                // An instance that was dropped may have been quicker.
                Err(failure) if failure.code() == "sandbox.not-found" => {}
                sandbox => sandbox?.destroy().await?,
            }
        }
        for stored in self.provider.stored().await? {
            local.snapshots()?.delete(&stored.id).await?;
            local.volumes()?.delete(&stored.id).await?;
        }
        Ok(())
    }

    pub(crate) async fn live(&self) -> Result<Vec<SandboxInfo>> {
        Ok(self.provider.list(&[(labels::TENANT.into(), self.tenant.clone())].into()).await?)
    }

    /// Runs a script in the one sandbox, behind the plugin's back, and returns its output.
    pub(crate) async fn shell(&self, script: &str) -> Result<String> {
        let sandbox = self.provider.local.open(&self.live().await?[0].id).await?;
        let output = sandbox.processes()?.run(&Command::shell(script)).await?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The audit trail and every report, to look for what should be in neither.
    pub(crate) fn all_that_was_told(&self) -> String {
        format!("{:?} {:?}", self.audit.events.lock().unwrap(), self.reports.borrow())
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

    /// Asserts that a step fails with `code`.
    async fn assert_fails(&mut self, step: Value, code: &str) {
        let error = self.refused(step.clone()).await;
        assert_eq!(error.code(), code, "{step}: {error}");
    }

    /// Asserts that a step about `real` fails exactly as one about something made up does.
    async fn assert_hidden(&mut self, step: Value, real: &str, code: &str) {
        let made_up = step.to_string().replace(real, "made-up").parse().unwrap();
        let expected = self.refused(made_up).await.to_string().replace("made-up", real);
        let error = self.refused(step).await;
        assert_eq!((error.code(), error.to_string()), (code, expected));
    }
}

impl Steps for Instance {
    async fn step(&mut self, step: Value) -> Result<Value, Error> {
        self.call("steps", if step.is_array() { step } else { json!([step]) }).await
    }
}

/// How many seconds from its creation a sandbox's timeout comes.
pub(crate) fn span(info: &SandboxInfo) -> u64 {
    info.expires_at.unwrap().duration_since(info.created_at).unwrap().as_secs()
}

#[track_caller]
pub(crate) fn assert_says(error: &Error, code: &str, words: &str) {
    assert_eq!(error.code(), code, "{error}");
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

//! A running plugin, with a view of what it reports and of the sandboxes that it has.

use std::{
    path::{Path, PathBuf},
    process,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use sandplug::{
    Error, Host, Instance, Plugin, Policy, Report, labels,
    sandbox::{Labels, Provider, Sandbox},
};
use sandplug_standin::e2b::StandIn;
use serde_json::Value;
use tokio::sync::{
    Mutex,
    mpsc::{UnboundedReceiver, unbounded_channel},
};

use super::backend;
use crate::providers::home;

/// How long a test waits for something that should happen at once.
pub(crate) const PATIENCE: Duration = Duration::from_mins(1);

/// The `policy.toml` in a folder of the checkout.
pub(crate) fn policy_in(folder: &str) -> Policy {
    Policy::from_file(sandplug_test_guests::workspace().join(folder).join("policy.toml")).unwrap()
}

pub(crate) struct Rig {
    pub(crate) plugin: Plugin,
    pub(crate) instance: Instance,
    pub(crate) reports: UnboundedReceiver<Report>,
    pub(crate) provider: Arc<dyn Provider>,
    tenant: String,
    _standin: Option<StandIn>,
}

impl Rig {
    pub(crate) async fn start(
        component: PathBuf,
        policy: Policy,
        folder: Option<(&str, &Path)>,
    ) -> Self {
        static TENANTS: AtomicU32 = AtomicU32::new(0);
        // In turn, so that the first test compiles a plugin and the rest find it cached.
        static LOADING: Mutex<()> = Mutex::const_new(());

        let (provider, standin) = backend();
        let host = Host::builder().shared_provider(provider.clone()).home(home()).build().unwrap();
        let turn = LOADING.lock().await;
        let plugin = host.load(component).await.unwrap();
        drop(turn);

        let tenant = format!(
            "{}-{}-{}",
            provider.name(),
            process::id(),
            TENANTS.fetch_add(1, Ordering::Relaxed)
        );
        let (sender, reports) = unbounded_channel();
        let mut start =
            plugin.start(policy).tenant(&tenant).on_report(move |report| drop(sender.send(report)));
        if let Some((name, path)) = folder {
            start = start.folder(name, path);
        }
        let instance = start.await.unwrap();
        Self { plugin, instance, reports, provider, tenant, _standin: standin }
    }

    pub(crate) async fn ok(&mut self, tool: &str, input: Value) -> Value {
        let result = self.instance.call(tool, input).await;
        result.unwrap_or_else(|error| panic!("`{tool}` failed with {}: {error}", error.code()))
    }

    /// The error of a call that must fail with `code`.
    pub(crate) async fn fails(&mut self, tool: &str, input: Value, code: &str) -> Error {
        let error = self.instance.call(tool, input).await.expect_err(code);
        assert_eq!(error.code(), code, "{error}");
        error
    }

    /// What has been reported since this was last asked.
    pub(crate) fn reported(&mut self) -> Reported {
        let mut all = Reported::default();
        while let Ok(report) = self.reports.try_recv() {
            match report {
                Report::Stdout(bytes) => all.stdout.extend(bytes),
                Report::Stderr(bytes) => all.stderr.extend(bytes),
                other => all.messages.push(other),
            }
        }
        all
    }

    /// The instance's live sandboxes, behind its back.
    pub(crate) async fn sandboxes(&self) -> Vec<Arc<dyn Sandbox>> {
        sandboxes_of(&*self.provider, &self.tenant).await
    }

    /// Closes the instance, which must leave no sandbox.
    pub(crate) async fn close(self) {
        self.instance.close().await.unwrap();
        assert_eq!(sandboxes_of(&*self.provider, &self.tenant).await.len(), 0);
    }
}

#[derive(Default)]
pub(crate) struct Reported {
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    pub(crate) messages: Vec<Report>,
}

async fn sandboxes_of(provider: &dyn Provider, tenant: &str) -> Vec<Arc<dyn Sandbox>> {
    let labels = Labels::from([(labels::TENANT.into(), tenant.into())]);
    let mut sandboxes = Vec::new();
    for info in provider.list(&labels).await.unwrap() {
        sandboxes.push(provider.open(&info.id).await.unwrap());
    }
    sandboxes
}

pub(crate) fn assert_says(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

//! A running plugin, with a view of what it reports and of the sandboxes that it has.

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, UNIX_EPOCH},
};

use sandplug::{
    AuditEvent, AuditSink, Error, Host, Instance, Plugin, Policy, Report, Start, labels,
    sandbox::{FailureKind, Labels, Provider, Sandbox, SandboxPath, SandboxSpec},
};
use serde_json::Value;
use tokio::sync::{
    Mutex,
    mpsc::{UnboundedReceiver, unbounded_channel},
};

use super::BACKEND;
use crate::providers::{Backend, StandIn, home};

/// How long a test waits for something that should happen at once.
pub(crate) const MAX_WAIT: Duration = Duration::from_mins(1);

/// The `policy.toml` in a folder of the checkout.
pub(crate) fn policy_in(folder: &str) -> Policy {
    edited_policy(folder, &[])
}

/// The same, with some of its text replaced.
pub(crate) fn edited_policy(folder: &str, edits: &[(&str, &str)]) -> Policy {
    let file = sandplug_test_guests::workspace().join(folder).join("policy.toml");
    let mut text = fs::read_to_string(file).unwrap();
    for (old, new) in edits {
        assert_eq!(text.matches(old).count(), 1, "{old}");
        text = text.replace(old, new);
    }
    text.parse().unwrap()
}

/// A tenant that no other test has, at a provider. Its instances share what they keep.
#[derive(Clone)]
pub(crate) struct Tenant {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) standin: Option<Arc<StandIn>>,
    pub(crate) trail: Arc<Trail>,
    name: String,
}

#[derive(Debug, Default)]
pub(crate) struct Trail(std::sync::Mutex<Vec<AuditEvent>>);

impl AuditSink for Trail {
    fn record(&self, event: &AuditEvent) -> io::Result<()> {
        self.0.lock().unwrap().push(event.clone());
        Ok(())
    }
}

impl Tenant {
    pub(crate) fn new() -> Self {
        Self::with(None)
    }

    /// One whose sandboxes can reach a loopback server, with the policy's line that lets them.
    pub(crate) fn near(server: SocketAddr) -> (Self, String) {
        let public = sandplug_standin::Site::PUBLIC_IP.to_string();
        let rule = if matches!(BACKEND, Backend::Cloud(_)) { public } else { server.to_string() };
        (Self::with(Some(server)), format!("network = ['{rule}']"))
    }

    fn with(server: Option<SocketAddr>) -> Self {
        static TENANTS: AtomicU32 = AtomicU32::new(0);
        let standin = BACKEND.start_standin(server);
        let provider = BACKEND.client(standin.as_ref());
        // The home outlives the run, and process ids come round again.
        let now = UNIX_EPOCH.elapsed().unwrap().as_micros();
        let name = format!("{}-{now}-{}", provider.name(), TENANTS.fetch_add(1, Ordering::Relaxed));
        Self { provider, standin: standin.map(Arc::new), trail: Arc::default(), name }
    }

    /// Loads a plugin in a new host, which shares only its home with the others.
    pub(crate) async fn load(&self, component: PathBuf) -> Plugin {
        // In turn, so that the first test compiles a plugin and the rest find it cached.
        static LOADING: Mutex<()> = Mutex::const_new(());

        let host =
            Host::builder().shared_provider(BACKEND.client(self.standin.as_deref())).home(home());
        // So that every language runs both with a pool and without.
        let host = if self.standin.is_none() { host } else { host.pool(0) };
        let _turn = LOADING.lock().await;
        host.audit(Arc::clone(&self.trail)).build().unwrap().load(component).await.unwrap()
    }

    pub(crate) async fn start(
        &self,
        plugin: Plugin,
        policy: Policy,
        settings: impl FnOnce(Start) -> Start,
    ) -> Rig {
        let (sender, reports) = unbounded_channel();
        let start = plugin.start(policy).tenant(&self.name);
        let start = start.on_report(move |report| drop(sender.send(report)));
        let instance = settings(start).await.unwrap();
        Rig {
            plugin,
            instance,
            reports,
            provider: Arc::clone(&self.provider),
            tenant: self.clone(),
        }
    }

    /// The tenant's live sandboxes, behind the back of its instances.
    pub(crate) async fn sandboxes(&self) -> Vec<Arc<dyn Sandbox>> {
        let labels = Labels::from([(labels::TENANT.into(), self.name.clone())]);
        let mut sandboxes = Vec::new();
        for info in self.provider.list(&labels).await.unwrap() {
            match self.provider.open(&info.id).await {
                Err(ended) if ended.kind() == FailureKind::NotFound => {}
                opened => sandboxes.push(opened.unwrap()),
            }
        }
        sandboxes
    }

    /// A sandbox of the embedder's own, with `text` in the file `note`.
    pub(crate) async fn desk(&self, text: &'static str) -> Arc<dyn Sandbox> {
        let desk = self.provider.create(&SandboxSpec::default()).await.unwrap();
        let note = SandboxPath::parse("note").unwrap();
        desk.files(None).unwrap().write(&note, text.into()).await.unwrap();
        desk
    }
}

pub(crate) struct Rig {
    pub(crate) plugin: Plugin,
    pub(crate) instance: Instance,
    pub(crate) reports: UnboundedReceiver<Report>,
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) tenant: Tenant,
}

impl Rig {
    pub(crate) async fn start(
        component: PathBuf,
        policy: Policy,
        folder: Option<(&str, &Path)>,
    ) -> Self {
        let tenant = Tenant::new();
        let settings = |start: Start| match folder {
            Some((name, path)) => start.folder(name, path),
            None => start,
        };
        tenant.start(tenant.load(component).await, policy, settings).await
    }

    /// Another instance of the plugin, for the same tenant.
    pub(crate) async fn sibling(&self, policy: Policy) -> Self {
        self.tenant.start(self.plugin.clone(), policy, |start| start).await
    }

    pub(crate) async fn ok(&mut self, tool: &str, input: Value) -> Value {
        let result = self.instance.call(tool, input).await;
        result.unwrap_or_else(|error| panic!("`{tool}` failed with {}: {error}", error.code()))
    }

    /// The result of a call that must give the same when it is made again.
    pub(crate) async fn twice(&mut self, tool: &str, input: Value) -> Value {
        let first = self.ok(tool, input.clone()).await;
        assert_eq!(self.ok(tool, input).await, first, "the second `{tool}`");
        first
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

    /// The tenant's live sandboxes, behind the instance's back.
    pub(crate) async fn sandboxes(&self) -> Vec<Arc<dyn Sandbox>> {
        self.tenant.sandboxes().await
    }

    /// Closes the instance, which must leave no sandbox.
    pub(crate) async fn close(self) {
        self.instance.close().await.unwrap();
        assert_eq!(self.tenant.sandboxes().await.len(), 0);
    }

    /// Closes the instance, whatever the tenant still has.
    pub(crate) async fn leave(self) {
        self.instance.close().await.unwrap();
    }
}

#[derive(Default)]
pub(crate) struct Reported {
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    pub(crate) messages: Vec<Report>,
}

/// Requests a page from a tool's `url` and `headers`, which must lead to this machine.
pub(crate) async fn fetch(way: &Value, path: &str) -> (u16, String) {
    let url = reqwest::Url::parse(&format!("{}{path}", way["url"].as_str().unwrap())).unwrap();
    let host = url.host_str().unwrap();
    assert!(host == "127.0.0.1" || host.ends_with(".localhost"), "{host}");
    let client = reqwest::Client::builder().no_proxy().resolve(host, ([127, 0, 0, 1], 0).into());
    let client = client.timeout(MAX_WAIT).build().unwrap();
    let mut request = client.get(url);
    for (name, value) in way["headers"].as_object().unwrap() {
        request = request.header(name, value.as_str().unwrap());
    }
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub(crate) fn assert_says(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

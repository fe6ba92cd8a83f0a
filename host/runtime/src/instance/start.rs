//! What a new instance starts with.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::BoxFuture;
use sandplug_sandbox::{Failure, Home, HostFolder, Sandbox};
use secrecy::SecretString;
use serde_json::{Map, Value};

use super::{guest::Guest, worker::Worker};
#[cfg(feature = "compiler")]
use crate::recording::{DEFAULT_MAX_BYTES, Interceptor, Recorder};
use crate::{
    Action, Error, Instance, Plugin, Policy, Report,
    audit::{Scope, Trail},
    gate::{
        EmbedderInputs, Gate,
        callbacks::{Callback, Callbacks},
        secret_values::Secrets,
    },
    manifest::check_name,
    report::{Listener, Reporter},
};

/// An instance that starts when this is awaited. Made by [`Plugin::start`].
#[must_use = "an instance starts only when this is awaited"]
pub struct Start {
    plugin: Plugin,
    policy: Arc<Policy>,
    scope: Scope,
    folders: Vec<(String, PathBuf)>,
    lent: Vec<(String, Arc<dyn Sandbox>)>,
    secrets: BTreeMap<String, SecretString>,
    settings: Map<String, Value>,
    callbacks: Callbacks,
    listener: Option<Listener>,
    #[cfg(feature = "compiler")]
    recording: Option<PathBuf>,
    #[cfg(feature = "compiler")]
    max_recording_size: u64,
}

impl Start {
    pub(crate) fn new(plugin: Plugin, policy: Arc<Policy>) -> Self {
        let scope = Scope { plugin: plugin.0.name.clone(), tenant: "default".into() };
        let (folders, lent, secrets, settings, callbacks) = Default::default();
        Self {
            plugin,
            policy,
            scope,
            folders,
            lent,
            secrets,
            settings,
            callbacks,
            listener: None,
            #[cfg(feature = "compiler")]
            recording: None,
            #[cfg(feature = "compiler")]
            max_recording_size: DEFAULT_MAX_BYTES,
        }
    }

    /// The plugin's name in labels and the audit trail. It is never taken from the plugin.
    ///
    /// With the tenant, it is the scope: whose state and kept sandboxes the instance has.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.scope.plugin = name.into();
        self
    }

    /// Whom the instance works for, in labels and the audit trail. Default: `default`.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.scope.tenant = tenant.into();
        self
    }

    /// Gives one of the settings that the plugin declares. It can read them, so give no secret.
    ///
    /// The start fails if one is unknown or does not fit. Text is taken for a number, a boolean or
    /// JSON where the schema asks for that.
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Gives a host folder a name, which the policy can grant in `[folders]`.
    pub fn folder(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.folders.push((name.into(), path.into()));
        self
    }

    /// Lets the plugin work in a sandbox of yours, which it asks for by this name.
    ///
    /// The policy must grant `[sandboxes]`, but its caps and network rules don't apply to this one.
    /// The plugin cannot end it, put it to rest, fork it or change its settings.
    pub fn lend(mut self, name: impl Into<String>, sandbox: Arc<dyn Sandbox>) -> Self {
        self.lent.push((name.into(), sandbox));
        self
    }

    /// Gives the value of the policy's `[secrets.NAME]`.
    ///
    /// It is redacted from reports and the audit trail, even if the policy does not name it.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.secrets.insert(name.into(), value.into().into());
        self
    }

    /// Offers a function with JSON in and out, which the policy can grant in `[functions]`.
    ///
    /// The plugin sees its failure. If the call is cancelled, its future is dropped.
    pub fn function<F>(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, Failure>> + Send + 'static,
    {
        self.callbacks.functions.insert(name.into(), Callback::new(function));
        self
    }

    /// Sees each action that the policy allows, before it happens, and may refuse it with a reason.
    ///
    /// The plugin waits meanwhile, within `limits.call-time`. A refusal is `approval.refused`.
    /// The host's own cleaning up is not asked about.
    pub fn approve<F>(mut self, approver: impl Fn(Action) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.callbacks.approver = Some(Callback::new(approver));
        self
    }

    /// Receives the plugin's logs, progress and output, in order. The plugin waits meanwhile.
    pub fn on_report(mut self, listener: impl Fn(Report) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    /// [Records](crate::recording) all that the plugin is told in a new file, for [`Plugin::replay`].
    ///
    /// Only its owner can read the file. It holds file contents and output, but no known secret.
    #[cfg(feature = "compiler")]
    pub fn record(mut self, path: impl Into<PathBuf>) -> Self {
        self.recording = Some(path.into());
        self
    }

    /// Where the recording stops, with a warning, while the run goes on. Default: 4 GiB.
    #[cfg(feature = "compiler")]
    pub fn max_recording_size(mut self, bytes: u64) -> Self {
        self.max_recording_size = bytes;
        self
    }

    async fn start(self) -> Result<Instance, Error> {
        let Self {
            plugin,
            policy,
            scope,
            folders,
            lent,
            secrets,
            settings,
            callbacks,
            listener,
            ..
        } = self;
        let host = &plugin.0.code.host.0;
        crate::digest::check("the plugin", plugin.digest(), policy.digest())?;
        for (what, text) in [("name", &scope.plugin), ("tenant", &scope.tenant)] {
            if !(1..=128).contains(&text.len()) || text.contains(char::is_control) {
                let fix = "give 1 to 128 bytes of text, with no control characters";
                return Err(Error::Setting(format!("the instance's {what} is invalid; {fix}")));
            }
        }

        let settings = plugin.check_settings(settings).map_err(Error::Setting)?;

        let mut names = HashSet::new();
        for (name, _) in &lent {
            check_name("sandbox", name).map_err(Error::Setting)?;
            if !names.insert(name) {
                return Err(Error::Setting(format!("two sandboxes are lent as `{name}`")));
            }
        }

        let mut opened: Vec<(String, HostFolder)> = Vec::new();
        for (name, path) in folders {
            check_name("folder", &name).map_err(Error::Setting)?;
            let folder = if opened.iter().any(|(other, _)| *other == name) {
                Err(io::Error::other("another folder already has that name"))
            } else {
                open_folder(&path, &name, &policy, host.home.as_ref())
            };
            let folder = folder.map_err(|error| {
                Error::Setting(format!("cannot use {} as `{name}`: {error}", path.display()))
            })?;
            opened.push((name, folder));
        }

        let mut functions = callbacks.functions.keys();
        functions.try_for_each(|name| check_name("function", name)).map_err(Error::Setting)?;
        let secrets = Secrets::gather(&policy, secrets)?;
        let redactor = secrets.redactor().clone();
        let gate = Gate::new(
            Arc::clone(&host.state),
            policy,
            Arc::clone(&plugin.0.manifest),
            Trail::new(host.audit.clone(), scope, redactor.clone()),
            EmbedderInputs { folders: opened, lent, secrets, callbacks, settings },
        );
        let reporter = Arc::new(Reporter::new(listener, redactor));
        let gate = Arc::new(gate);
        #[cfg_attr(not(feature = "compiler"), expect(unused_mut))]
        let mut guest =
            Guest::new(Arc::clone(&plugin.0.code), Arc::clone(&gate), Arc::clone(&reporter));
        #[cfg(feature = "compiler")]
        if let Some(path) = self.recording {
            let max_bytes = self.max_recording_size;
            let forwarder = Box::pin(plugin.forwarder()).await?;
            let (redactor, reporter) = (gate.trail().redactor.clone(), Arc::clone(&reporter));
            let recorder =
                Recorder::create(&path, max_bytes, &plugin, gate.limits(), redactor, reporter)?;
            guest.interceptor = Some(Interceptor::recording(forwarder, Arc::new(recorder)));
        }
        let worker = Worker { guest, gate, reporter };
        Instance::start(plugin, worker).await
    }
}

impl IntoFuture for Start {
    type Output = Result<Instance, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.start())
    }
}

/// A plugin that could write to the compile cache could run native code on the host, and one that
/// could read the state would see other scopes' data.
fn open_folder(
    path: &Path,
    name: &str,
    policy: &Policy,
    home: Option<&Home>,
) -> io::Result<HostFolder> {
    let path = path.canonicalize()?;
    let is_granted = policy.may_read_folder(name) || policy.may_write_folder(name);
    let state = home.filter(|_| is_granted).map(Home::state);
    let cache = home.filter(|_| policy.may_write_folder(name)).map(Home::cache);
    for (what, ours) in [("state", state), ("cache", cache)] {
        let Some(ours) = ours else { continue };
        // Ours may not exist yet, and may be reached through links that lie in the folder.
        let ours = std::path::absolute(ours)?;
        let holds = |step: &Path| step.canonicalize().is_ok_and(|step| step.starts_with(&path));
        if ours.ancestors().any(holds) || ours.canonicalize().is_ok_and(|o| path.starts_with(o)) {
            return Err(io::Error::other(format!(
                "it overlaps Sandplug's {what}; grant a narrower folder, or move SANDPLUG_HOME"
            )));
        }
    }
    let mut files = policy.secrets.values().filter_map(|secret| secret.from_file.as_ref());
    if is_granted && files.any(|file| file.canonicalize().is_ok_and(|file| file.starts_with(&path)))
    {
        return Err(io::Error::other(
            "a granted folder cannot hold a secret's file; move the file",
        ));
    }
    HostFolder::open(&path, policy.limits.folder_writes)
}

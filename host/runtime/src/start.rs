//! Settings for a new instance.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::BoxFuture;
use sandplug_sandbox::{Home, HostFolder, Sandbox};

use crate::{
    Error, Instance, Plugin, Policy, Report,
    audit::{Scope, Trail},
    gate::Gate,
    manifest::check_name,
    report::{Listener, Reporter},
    worker::Worker,
};

/// An instance that starts when this is awaited. Made by [`Plugin::start`].
#[must_use = "an instance starts only when this is awaited"]
pub struct Start {
    plugin: Plugin,
    policy: Arc<Policy>,
    scope: Scope,
    folders: Vec<(String, PathBuf)>,
    lent: Vec<(String, Arc<dyn Sandbox>)>,
    listener: Option<Listener>,
}

impl Start {
    pub(crate) fn new(plugin: Plugin, policy: Arc<Policy>) -> Self {
        let scope = Scope { plugin: plugin.0.name.clone(), tenant: "default".into() };
        Self { plugin, policy, scope, folders: Vec::new(), lent: Vec::new(), listener: None }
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

    /// Receives the plugin's logs, progress and output, in order. The plugin waits meanwhile.
    pub fn on_report(mut self, listener: impl Fn(Report) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    async fn start(self) -> Result<Instance, Error> {
        let Self { plugin, policy, scope, folders, lent, listener } = self;
        let host = &plugin.0.code.host.0;
        for (what, text) in [("name", &scope.plugin), ("tenant", &scope.tenant)] {
            if !(1..=128).contains(&text.len()) || text.contains(char::is_control) {
                let fix = "give 1 to 128 bytes of text, with no control characters";
                return Err(Error::Setting(format!("the instance's {what} is unfit; {fix}")));
            }
        }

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
                Err(io::Error::other("that name is given twice"))
            } else {
                open_folder(&path, &name, &policy, &host.home)
            };
            let folder = folder.map_err(|error| {
                Error::Setting(format!("cannot use {} as `{name}`: {error}", path.display()))
            })?;
            opened.push((name, folder));
        }

        let gate = Gate::new(
            Arc::clone(&host.site),
            policy,
            Arc::clone(plugin.manifest()),
            Trail::new(host.audit.clone(), scope),
            opened,
            lent,
        );
        let worker = Worker::new(plugin.0.code.clone(), gate, Reporter::new(listener));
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

/// A plugin that could write to the compile cache could run native code on the host.
fn open_folder(path: &Path, name: &str, policy: &Policy, home: &Home) -> io::Result<HostFolder> {
    let path = path.canonicalize()?;
    for ours in [home.cache(), home.state()].into_iter().filter(|_| policy.may_write_folder(name)) {
        // Ours may not exist yet, and may be reached through links that lie in the folder.
        let ours = std::path::absolute(ours)?;
        let holds = |step: &Path| step.canonicalize().is_ok_and(|step| step.starts_with(&path));
        if ours.ancestors().any(holds) || ours.canonicalize().is_ok_and(|o| path.starts_with(o)) {
            return Err(io::Error::other(
                "a writable folder cannot overlap Sandplug's cache or state; \
                 grant a narrower one, or move SANDPLUG_HOME",
            ));
        }
    }
    HostFolder::open(&path, policy.limits.folder_writes)
}

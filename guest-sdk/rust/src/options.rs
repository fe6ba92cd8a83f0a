//! Settings for a new sandbox, and its creation.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use crate::{Failure, NetworkRules, Sandbox, Timers, Waitable, host::sandboxes, time::seconds};

/// Settings for a new sandbox. One that the provider cannot honour fails as `unsupported`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SandboxOptions {
    template: Option<String>,
    snapshot: Option<String>,
    env: BTreeMap<String, String>,
    secret_env: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    lifetime: Option<Duration>,
    timers: Option<Timers>,
    network: Option<NetworkRules>,
    public_ports: Option<bool>,
    volumes: BTreeMap<String, String>,
    cpus: Option<u32>,
    memory_mib: Option<u32>,
    disk_mib: Option<u32>,
    region: Option<String>,
    spot: Option<bool>,
    ephemeral: Option<bool>,
    disposable: Option<bool>,
    gpus: Option<u32>,
    gpu_type: Option<String>,
    os: Option<String>,
    header_rules: Vec<[String; 3]>,
    identities: BTreeMap<String, String>,
    platform_secrets: BTreeMap<String, String>,
    proxy: Option<(String, Option<String>)>,
    vendor_options: BTreeMap<String, String>,
}

impl SandboxOptions {
    /// What to start from. Default: the first of `sandboxes.templates`.
    pub fn template(self, template: impl Into<String>) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    /// Starts from a snapshot, by its name, instead of a template.
    pub fn snapshot(self, name: impl Into<String>) -> Self {
        Self { snapshot: Some(name.into()), ..self }
    }

    /// Sets an environment variable for every command.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets a variable to the secret of this name, which needs that secret's `env`.
    pub fn secret_env(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.secret_env.insert(name.into(), secret.into());
        self
    }

    /// Has the provider add a header to the sandbox's HTTPS requests to a host. Needs
    /// `platform.header-rules`. The value may hold `${e2b.secrets.NAME}` for one of
    /// `platform.secrets`, and `${e2b.identity.tokens.NAME}`.
    pub fn header_rule(mut self, host: &str, name: &str, value: &str) -> Self {
        self.header_rules.push([host, name, value].map(Into::into));
        self
    }

    /// Gives a workload identity token a name, for header rules. Needs `platform.audiences`.
    pub fn identity(mut self, name: impl Into<String>, audience: impl Into<String>) -> Self {
        self.identities.insert(name.into(), audience.into());
        self
    }

    /// Sets a variable to the placeholder of one of `platform.secrets`.
    pub fn platform_secret(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.platform_secrets.insert(name.into(), secret.into());
        self
    }

    /// Sends its connections through one of `platform.proxies`. `login` names a secret that is
    /// `USER:PASSWORD`: on E2B the host's, and on Daytona one of `platform.secrets`.
    pub fn proxy(self, url: impl Into<String>, login: Option<&str>) -> Self {
        Self { proxy: Some((url.into(), login.map(Into::into))), ..self }
    }

    /// Adds a member to the vendor's create request. Needs `platform.vendor-options`.
    pub fn vendor_option(mut self, name: impl Into<String>, value: &serde_json::Value) -> Self {
        self.vendor_options.insert(name.into(), value.to_string());
        self
    }

    /// Sets a label. Names that start with `sandplug` are reserved.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// How long it runs until its timeout. Default: `sandboxes.lifetime`.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// What happens then, and while it is idle or rests. Default: it is destroyed.
    pub fn timers(self, timers: Timers) -> Self {
        Self { timers: Some(timers), ..self }
    }

    /// What it may reach. Default: all that the policy allows.
    pub fn network(self, rules: NetworkRules) -> Self {
        Self { network: Some(rules), ..self }
    }

    /// Whether the URLs of its ports work without their headers. Needs `ports.public`. Default: no.
    pub fn public_ports(self, public: bool) -> Self {
        Self { public_ports: Some(public), ..self }
    }

    /// Mounts the volume called `name` at `path`.
    pub fn volume(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.volumes.insert(path.into(), name.into());
        self
    }

    /// Needs `sandboxes.max-cpus`. Default: the template's.
    pub fn cpus(self, count: u32) -> Self {
        Self { cpus: Some(count), ..self }
    }

    /// Needs `sandboxes.max-memory`. Default: the template's.
    pub fn memory_mib(self, mib: u32) -> Self {
        Self { memory_mib: Some(mib), ..self }
    }

    /// Needs `sandboxes.max-disk`. Default: the template's.
    pub fn disk_mib(self, mib: u32) -> Self {
        Self { disk_mib: Some(mib), ..self }
    }

    /// In the provider's word. Needs `sandboxes.regions`. Default: the first of those, if any.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// Whether it is on cheaper capacity, which the provider may take back. Default: no.
    pub fn spot(self, spot: bool) -> Self {
        Self { spot: Some(spot), ..self }
    }

    /// Whether it has no lasting disk, and so can neither rest nor be forked. Default: no.
    pub fn ephemeral(self, ephemeral: bool) -> Self {
        Self { ephemeral: Some(ephemeral), ..self }
    }

    /// Promises that it will never be kept, which makes a local one quicker. Default: no.
    pub fn disposable(self, disposable: bool) -> Self {
        Self { disposable: Some(disposable), ..self }
    }

    /// Needs `sandboxes.max-gpus`. Default: none.
    pub fn gpus(self, count: u32) -> Self {
        Self { gpus: Some(count), ..self }
    }

    /// The type of its [`gpus`](Self::gpus), in the provider's word. Default: the provider's choice.
    pub fn gpu_type(self, name: impl Into<String>) -> Self {
        Self { gpu_type: Some(name.into()), ..self }
    }

    /// `linux`, or `macos`, which needs `sandboxes.macos`. Default: `linux`.
    pub fn os(self, os: impl Into<String>) -> Self {
        Self { os: Some(os.into()), ..self }
    }

    /// Creates a sandbox and waits until it runs.
    pub fn create(&self) -> Result<Sandbox, Failure> {
        Ok(Sandbox::new(sandboxes::create(self.to_wit())?))
    }

    /// Creates a sandbox for one job, and destroys it however that ends.
    ///
    /// A cancelled call can destroy nothing, so then the next of these does it, or else the host.
    pub fn with_sandbox<T>(
        &self,
        job: impl FnOnce(&Sandbox) -> crate::Result<T>,
    ) -> crate::Result<T> {
        thread_local! {
            static LEFT: RefCell<Vec<Sandbox>> = const { RefCell::new(Vec::new()) };
        }
        let clear = || LEFT.with_borrow_mut(|left| left.retain(|it| it.destroy().is_err()));
        clear();
        let sandbox = self.create()?;
        let outcome = job(&sandbox);
        LEFT.with_borrow_mut(|left| left.push(sandbox));
        clear();
        outcome
    }

    /// Starts to create a sandbox, so that several can be on their way at once.
    pub fn start(&self) -> Result<PendingSandbox, Failure> {
        Ok(PendingSandbox(sandboxes::start_create(self.to_wit())?))
    }

    fn to_wit(&self) -> sandboxes::SandboxOptions {
        let options = sandboxes::SandboxOptions::new();
        if let Some(template) = &self.template {
            options.set_template(template);
        }
        if let Some(name) = &self.snapshot {
            options.set_snapshot(name);
        }
        for (name, value) in &self.env {
            options.set_env(name, value);
        }
        for [host, name, value] in &self.header_rules {
            options.add_header_rule(host, name, value);
        }
        for (name, audience) in &self.identities {
            options.add_identity(name, audience);
        }
        for (name, secret) in &self.platform_secrets {
            options.attach_secret(name, secret);
        }
        if let Some((url, login)) = &self.proxy {
            options.set_proxy(url, login.as_deref());
        }
        for (name, json) in &self.vendor_options {
            options.set_vendor_option(name, json);
        }
        for (name, secret) in &self.secret_env {
            options.set_secret_env(name, secret);
        }
        for (name, value) in &self.labels {
            options.set_label(name, value);
        }
        if let Some(lifetime) = self.lifetime {
            options.set_lifetime_seconds(seconds(lifetime));
        }
        if let Some(timers) = self.timers {
            options.set_timers(timers.to_wit());
        }
        if let Some(rules) = &self.network {
            options.set_network(rules);
        }
        if let Some(public) = self.public_ports {
            options.set_public_ports(public);
        }
        for (path, name) in &self.volumes {
            options.mount_volume(name, path);
        }
        if let Some(count) = self.cpus {
            options.set_cpus(count);
        }
        if let Some(mib) = self.memory_mib {
            options.set_memory_mib(mib);
        }
        if let Some(mib) = self.disk_mib {
            options.set_disk_mib(mib);
        }
        if let Some(region) = &self.region {
            options.set_region(region);
        }
        if let Some(spot) = self.spot {
            options.set_spot(spot);
        }
        if let Some(disposable) = self.disposable {
            options.set_disposable(disposable);
        }
        if let Some(ephemeral) = self.ephemeral {
            options.set_ephemeral(ephemeral);
        }
        if self.gpus.is_some() || self.gpu_type.is_some() {
            options.set_gpus(self.gpus.unwrap_or(0), self.gpu_type.as_deref());
        }
        if let Some(os) = &self.os {
            options.set_os(os);
        }
        options
    }
}

/// A sandbox that is being created.
#[derive(Debug)]
pub struct PendingSandbox(sandboxes::PendingSandbox);

impl PendingSandbox {
    /// Ready when [`finish`](Self::finish) would not wait.
    pub fn subscribe(&self) -> Waitable {
        Waitable(self.0.subscribe())
    }

    /// Waits for the sandbox, or for the reason that there is none.
    pub fn finish(self) -> Result<Sandbox, Failure> {
        Ok(Sandbox::new(self.0.finish()?))
    }
}

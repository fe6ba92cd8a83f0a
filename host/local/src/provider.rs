//! The provider and its settings.

use std::{
    fmt, fs,
    path::{self, Component, Path, PathBuf},
    sync::{Arc, atomic::AtomicU64},
};

use sandplug_network::ProxySettings;
use sandplug_sandbox::{
    Failure, Home, Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, SecretString,
    Snapshots, Volumes, async_trait,
    templates::{Log, is_image, layered},
};
use tracing::{Instrument, debug_span};

use crate::{Check, platform};

const DEFAULT_MAX_PROCESSES: u32 = 1024;
const DEFAULT_MAX_IMAGE_SIZE: u64 = 32 << 30;

/// Runs sandboxes on this machine.
///
/// They outlive this value and this process, until they are destroyed or expire.
/// Any process of the same user with the same [`Home`] finds them.
#[derive(Clone)]
pub struct Local {
    pub(crate) settings: Arc<Settings>,
    storage: Arc<platform::Storage>,
}

impl fmt::Debug for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").field("settings", &self.settings).finish_non_exhaustive()
    }
}

#[derive(Debug)]
#[cfg_attr(not(local_sandboxes), expect(dead_code))]
pub(crate) struct Settings {
    pub(crate) home: Home,
    /// Absolute, and sorted so that a folder comes before those inside it.
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) max_processes: u32,
    pub(crate) max_image_size: u64,
    pub(crate) proxy: Option<ProxySettings>,
    /// When a create last swept the home.
    pub(crate) swept_in_second: AtomicU64,
}

impl Local {
    /// A provider with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> LocalBuilder {
        LocalBuilder::default()
    }

    /// Runs a command in a real sandbox, and says what to change if that fails.
    pub async fn doctor(&self) -> Vec<Check> {
        platform::doctor(&self.settings).await
    }
}

#[async_trait]
impl Provider for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn supports(&self, feature: &str) -> bool {
        platform::supports(feature)
    }

    fn home(&self) -> Option<&Home> {
        Some(&self.settings.home)
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        spec.check()?;
        spec.require(|name| self.supports(name))?;
        layered::create(self, spec).instrument(debug_span!("create")).await
    }

    async fn prepare(&self, template: &str, log: Log<'_>) -> Result<()> {
        if is_image(template) {
            platform::images::obtain(&self.settings, template, log).await?;
        }
        Ok(())
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        platform::open(&self.settings, id).await
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        let mut sandboxes = platform::list(&self.settings).await?;
        sandboxes.retain(|sandbox| sandbox.has_labels(labels));
        sandboxes.sort_by_key(|sandbox| sandbox.created_at);
        Ok(sandboxes)
    }

    async fn flush(&self) -> Result<()> {
        platform::flush(&self.settings).await
    }

    fn snapshots(&self) -> Result<&dyn Snapshots> {
        self.storage.snapshots()
    }

    fn volumes(&self) -> Result<&dyn Volumes> {
        self.storage.volumes()
    }

    fn templates(&self) -> Result<&dyn sandplug_sandbox::Templates> {
        self.snapshots().and(Ok(self))
    }
}

/// Settings for a [`Local`] provider.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LocalBuilder {
    home: Option<Home>,
    read_only: Vec<PathBuf>,
    max_processes: Option<u32>,
    max_image_size: Option<u64>,
    proxy: Option<SecretString>,
    no_proxy: Option<String>,
}

impl LocalBuilder {
    /// Where sandboxes keep their files. Default: [`Home::from_env`].
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// Shows a host folder, such as a toolchain, to every sandbox at its own path.
    ///
    /// If this process is root, sandboxes read only what any user could read in it.
    pub fn read_only(mut self, folder: impl Into<PathBuf>) -> Self {
        self.read_only.push(folder.into());
        self
    }

    /// How many processes and threads one sandbox may have at once. Default: 1,024.
    pub fn max_processes(mut self, count: u32) -> Self {
        self.max_processes = Some(count);
        self
    }

    /// How many bytes the new layers of an image may unpack to. Default: 32 GiB.
    pub fn max_image_size(mut self, bytes: u64) -> Self {
        self.max_image_size = Some(bytes);
        self
    }

    /// Sends sandboxes' connections through an HTTP proxy: `http://[USER:PASSWORD@]HOST:PORT`.
    ///
    /// Default: `SANDPLUG_PROXY`, or none. The network rules still apply.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(url.into().into());
        self
    }

    /// What is reached without the proxy, as network rules with commas between them.
    ///
    /// Default: `SANDPLUG_NO_PROXY`, or only this machine's loopback, which always is.
    pub fn no_proxy(mut self, rules: impl Into<String>) -> Self {
        self.no_proxy = Some(rules.into());
        self
    }

    /// Checks the settings. Nothing is created before the first sandbox.
    pub fn build(self) -> Result<Local> {
        let max_processes = self.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES);
        if max_processes == 0 {
            let message = "a sandbox needs at least one process; raise `max_processes`";
            return Err(Failure::invalid("local.max-processes", message));
        }
        let mut read_only =
            self.read_only.iter().map(|folder| locate(folder)).collect::<Result<Vec<_>>>()?;
        read_only.sort();
        read_only.dedup();
        let home = self.home.map_or_else(Home::from_env, Ok)?;
        let max_image_size = self.max_image_size.unwrap_or(DEFAULT_MAX_IMAGE_SIZE);
        let settings = Arc::new(Settings {
            home,
            read_only,
            max_processes,
            max_image_size,
            proxy: ProxySettings::choose("local.proxy", self.proxy, self.no_proxy)?,
            swept_in_second: AtomicU64::new(0),
        });
        Ok(Local { storage: Arc::new(platform::Storage::new(&settings)), settings })
    }
}

/// Where a read-only folder appears. Links stay as written, since programs name it that way.
fn locate(folder: &Path) -> Result<PathBuf> {
    let refuse = |reason: &dyn fmt::Display| {
        let message =
            format!("cannot mount `{}` read-only in sandboxes: {reason}", folder.display());
        Failure::invalid("local.read-only", message)
    };
    let real = fs::canonicalize(folder).map_err(|error| refuse(&error))?;
    if !real.is_dir() {
        return Err(refuse(&"it is not a folder"));
    }
    let reserved = ["/proc", "/sys", "/dev"].iter().any(|kernel| real.starts_with(kernel));
    if reserved || real.parent().is_none() {
        return Err(refuse(
            &"sandboxes have their own /, /proc, /sys and /dev; name a folder of ordinary files",
        ));
    }
    let written = path::absolute(folder).map_err(|error| refuse(&error))?;
    let climbs = written.components().any(|part| part == Component::ParentDir);
    Ok(if climbs { real } else { written })
}

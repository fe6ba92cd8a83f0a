//! The host: what all plugins share.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use sandplug_sandbox::{Home, Provider, StallDetector};
use wasmtime::{Engine, component::Linker};

use crate::{
    AuditSink, Error, Orphan, StateStore,
    capability::{self, InstanceState},
    engine::{self, Ticker},
    ownership::{
        SharedHostState, artifacts,
        backup::Backup,
        liveness::HostLiveness,
        orphans,
        quota::{HostCaps, SandboxCounter},
    },
    pool::Pool,
    store::namespace::Namespace,
};

/// Loads plugins, and gives their instances a provider. Clones share everything.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<HostInner>);

pub(crate) struct HostInner {
    /// The pool's comes first, and then that of `linker`.
    pub(crate) engines: Vec<Engine>,
    pub(crate) ticker: Ticker,
    /// For instances outside the pool.
    pub(crate) linker: Linker<InstanceState>,
    pub(crate) pool: Option<Arc<Pool>>,
    #[cfg(feature = "compiler")]
    pub(crate) cache: crate::load::cache::Cache,
    pub(crate) home: Option<Home>,
    pub(crate) state: Arc<SharedHostState>,
    pub(crate) audit: Option<Arc<dyn AuditSink>>,
    #[cfg(feature = "compiler")]
    pub(crate) max_plugin_size: u64,
    #[cfg(feature = "compiler")]
    pub(crate) is_quick: bool,
    #[cfg(feature = "compiler")]
    pub(crate) compiler: Option<crate::load::compiler::Launcher>,
}

impl Host {
    /// Starts from the defaults.
    pub fn builder() -> HostBuilder {
        let caps = HostCaps {
            max_live: 1024,
            max_creates_per_minute: 10_000,
            counter: SandboxCounter::default(),
        };
        HostBuilder {
            provider: None,
            home: None,
            store: None,
            audit: None,
            caps,
            pool: None,
            is_quick: false,
            #[cfg(feature = "compiler")]
            max_plugin_size: 128 << 20,
            #[cfg(feature = "compiler")]
            max_cache_size: 2 << 30,
            #[cfg(feature = "compiler")]
            compiler: None,
        }
    }

    /// Who runs the sandboxes.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.0.state.provider
    }

    /// What hosts with this one's home and state store have made, and left behind at their end.
    ///
    /// Sandboxes come first, as they may be using the rest.
    pub async fn orphans(&self) -> Result<Vec<Orphan>, Error> {
        Ok(orphans::find(&self.0.state).await.map_err(Error::Provider)?.orphans)
    }

    /// What would be an orphan, but that it may be kept in a state store other than today's, which
    /// was lost or emptied. The first use of its key or name puts its record back.
    pub async fn unrecorded_orphans(&self) -> Result<Vec<Orphan>, Error> {
        Ok(orphans::find(&self.0.state).await.map_err(Error::Provider)?.unrecorded)
    }

    /// Destroys or deletes an orphan. Succeeds if it has gone already.
    pub async fn remove_orphan(&self, orphan: &Orphan) -> Result<(), Error> {
        artifacts::remove(self.provider().as_ref(), orphan.kind, &orphan.id)
            .await
            .map_err(Error::Provider)
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("provider", &self.provider().name()).finish_non_exhaustive()
    }
}

/// Settings for a [`Host`].
#[must_use]
pub struct HostBuilder {
    provider: Option<Arc<dyn Provider>>,
    home: Option<Home>,
    store: Option<Arc<dyn StateStore>>,
    caps: HostCaps,
    pool: Option<u32>,
    is_quick: bool,
    audit: Option<Arc<dyn AuditSink>>,
    #[cfg(feature = "compiler")]
    max_plugin_size: u64,
    #[cfg(feature = "compiler")]
    max_cache_size: u64,
    #[cfg(feature = "compiler")]
    compiler: Option<crate::load::compiler::Launcher>,
}

impl HostBuilder {
    /// Who runs the sandboxes. Default: the local provider.
    pub fn provider(self, provider: impl Provider) -> Self {
        self.shared_provider(Arc::new(provider))
    }

    /// Like [`provider`](Self::provider), for one that is chosen at run time or used elsewhere too.
    pub fn shared_provider(mut self, provider: Arc<dyn Provider>) -> Self {
        self.provider = Some(provider);
        self
    }

    /// Where the cache and the state are kept. Default: [`Home::from_env`].
    ///
    /// Without the features `compiler`, `local` and `sqlite` the default is none, and no disk is used.
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// Where plugins' state and the record of what they keep go. Default: the PostgreSQL database
    /// at `SANDPLUG_STATE_URL` if that is set, and else SQLite, in the home.
    ///
    /// Hosts that share a store share each scope's state, keys, snapshots and volumes.
    pub fn state_store(mut self, store: impl StateStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// The most sandboxes that all instances together may own at once. Default: 1,024.
    pub fn max_live_sandboxes(mut self, count: u32) -> Self {
        self.caps.max_live = count;
        self
    }

    /// The most sandboxes that all instances may create or fork in any minute. Default: 10,000.
    pub fn max_creates_per_minute(mut self, count: u32) -> Self {
        self.caps.max_creates_per_minute = count;
        self
    }

    /// Gives the host its own pool of memory for this many instances, or no pool for 0.
    ///
    /// Each slot takes over 4 GiB of address space, and no memory until it is used. With none free,
    /// a start fails as `limit.pool`. Loading a plugin takes one for a moment.
    ///
    /// Default: on Linux, the hosts of a process share 256 slots, and an instance that gets none
    /// starts outside the pool, which takes about three times as long.
    pub fn pool(mut self, instances: u32) -> Self {
        self.pool = Some(instances);
        self
    }

    /// Where audit events go. Default: nowhere.
    pub fn audit(mut self, sink: impl AuditSink) -> Self {
        self.audit = Some(Arc::new(sink));
        self
    }

    /// The largest plugin to load. Default: 128 MiB.
    #[cfg(feature = "compiler")]
    pub fn max_plugin_size(mut self, bytes: u64) -> Self {
        self.max_plugin_size = bytes;
        self
    }

    /// Compiles each plugin in a process of its own, which is held to limits on memory and time.
    ///
    /// The command must run [`run_compiler_subprocess`](crate::run_compiler_subprocess) of this
    /// same build, as a hidden subcommand of your program can. Its output is trusted as native
    /// code. Default: plugins are compiled in this process, once a check has found no function too
    /// complex.
    #[cfg(feature = "compiler")]
    pub fn compile_in_subprocess(
        mut self,
        command: impl Fn() -> std::process::Command + Send + Sync + 'static,
    ) -> Self {
        self.compiler = Some(Arc::new(command));
        self
    }

    /// Compiles with Winch, which is several times quicker and makes slower code. It is for an
    /// author's tests. Building the host, or loading a plugin, fails where Winch lacks support.
    #[cfg(feature = "winch")]
    pub fn compile_quickly(mut self) -> Self {
        self.is_quick = true;
        self
    }

    /// How large the cache may grow, before what was used longest ago goes. Default: 2 GiB.
    #[cfg(feature = "compiler")]
    pub fn max_cache_size(mut self, bytes: u64) -> Self {
        self.max_cache_size = bytes;
        self
    }

    /// Builds the host.
    pub fn build(self) -> Result<Host, Error> {
        let unfit = |error: wasmtime::Error| {
            Error::Setting(format!("cannot run WebAssembly on this machine: {error:#}"))
        };
        let needs_disk = cfg!(any(feature = "compiler", feature = "local", feature = "sqlite"));
        let home = self.home.map(Ok).or_else(|| needs_disk.then(Home::from_env));
        let home = home.transpose().map_err(Error::Provider)?;
        let provider = self.provider.map_or_else(|| default_provider(home.as_ref()), Ok)?;
        let store = self.store.map(Ok).or_else(store_from_env).transpose()?;
        let store_facts = store.as_ref().map(|store| Namespace::new(store, &["store"]));
        let liveness = HostLiveness::new(home.as_ref(), store_facts);
        let backup = home.as_ref().filter(|_| store.is_none()).map(Backup::new);
        let store = store.map_or_else(|| default_store(home.as_ref()), Ok)?;
        let state = Arc::new(SharedHostState {
            stalls: StallDetector::new(Arc::clone(&provider)),
            provider,
            store,
            backup,
            caps: Mutex::new(self.caps),
            liveness,
        });
        let pool = match self.pool {
            None if !self.is_quick => Pool::shared(),
            None | Some(0) => None,
            Some(slots) => Some(Arc::new(Pool::fixed(slots, self.is_quick).map_err(|error| {
                let problem = format!("cannot reserve a pool of {slots} instances ({error})");
                Error::Setting(format!("{problem}; ask for fewer"))
            })?)),
        };
        let engine = engine::new(None, None, self.is_quick).map_err(unfit)?;
        let engines = pool.iter().map(|pool| pool.linker.engine()).chain([&engine]);
        let engines: Vec<_> = engines.cloned().collect();
        Ok(Host(Arc::new(HostInner {
            ticker: Ticker::start(engines.clone()).map_err(|error| unfit(error.into()))?,
            linker: capability::linker(&engine).map_err(unfit)?,
            #[cfg(feature = "compiler")]
            cache: crate::load::cache::Cache::new(
                required(home.as_ref())?.cache(),
                &engine,
                self.max_cache_size,
            ),
            engines,
            pool,
            home,
            state,
            audit: self.audit,
            #[cfg(feature = "compiler")]
            max_plugin_size: self.max_plugin_size,
            #[cfg(feature = "compiler")]
            is_quick: self.is_quick,
            #[cfg(feature = "compiler")]
            compiler: self.compiler,
        })))
    }
}

#[cfg(any(feature = "compiler", feature = "local", feature = "sqlite"))]
fn required(home: Option<&Home>) -> Result<&Home, Error> {
    home.ok_or_else(|| Error::Setting("the host has no home folder; set one on its builder".into()))
}

#[cfg(feature = "local")]
fn default_provider(home: Option<&Home>) -> Result<Arc<dyn Provider>, Error> {
    let local = crate::local::Local::builder().home(required(home)?.clone()).build();
    Ok(Arc::new(local.map_err(Error::Provider)?))
}

#[cfg(not(feature = "local"))]
fn default_provider(_: Option<&Home>) -> Result<Arc<dyn Provider>, Error> {
    Err(Error::Setting("the host has no provider; set one, or enable the `local` feature".into()))
}

fn store_from_env() -> Option<Result<Arc<dyn StateStore>, Error>> {
    let url = std::env::var_os("SANDPLUG_STATE_URL").filter(|url| !url.is_empty())?;
    Some(
        store_at(&url.to_string_lossy())
            .map_err(|error| Error::Setting(format!("SANDPLUG_STATE_URL: {error}"))),
    )
}

#[cfg(feature = "postgres")]
fn store_at(url: &str) -> Result<Arc<dyn StateStore>, Error> {
    Ok(Arc::new(crate::PostgresStore::new(url)?))
}

#[cfg(not(feature = "postgres"))]
fn store_at(_: &str) -> Result<Arc<dyn StateStore>, Error> {
    Err(Error::Setting(
        "this host lacks the `postgres` feature; enable it, or unset the variable".into(),
    ))
}

#[cfg(feature = "sqlite")]
fn default_store(home: Option<&Home>) -> Result<Arc<dyn StateStore>, Error> {
    Ok(Arc::new(crate::SqliteStore::in_home(required(home)?)))
}

#[cfg(not(feature = "sqlite"))]
fn default_store(_: Option<&Home>) -> Result<Arc<dyn StateStore>, Error> {
    let message = "the host has no state store; set one, or enable the `sqlite` feature";
    Err(Error::Setting(message.into()))
}

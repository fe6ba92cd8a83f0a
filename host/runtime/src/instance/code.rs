//! A plugin's code, linked to the host's functions, in the pool or outside it.

use semver::Version;
use tokio::sync::OnceCell;
use wasmtime::{Engine, component::Component};

use crate::{
    Error, Host, Limits,
    capability::{API_VERSION, InstanceState, PluginPre},
    load::unusable,
    pool::{Pool, SLOT_BYTES, Slots},
};

/// What it takes to run a plugin.
pub(crate) struct Code {
    pub(crate) host: Host,
    /// For the pool, if the host has one and the plugin fits it.
    loaded: PluginPre<InstanceState>,
    /// How many of the pool's slots an instance of `loaded` takes.
    slots: Option<u32>,
    /// A copy for outside the pool, made when an instance first needs it.
    unpooled: OnceCell<PluginPre<InstanceState>>,
}

impl Code {
    pub(crate) fn link(host: Host, label: &str, component: &Component) -> Result<Self, Error> {
        let pool = host.0.pool.as_ref();
        let pool = pool.filter(|pool| Engine::same(pool.linker.engine(), component.engine()));
        let linker = pool.map_or(&host.0.linker, |pool| &pool.linker);
        // A later 0.1.x links as long as the plugin uses nothing new, so versions matter only now.
        let pre = linker.instantiate_pre(component).map_err(|error| {
            unusable(label, format!("it has an import that Sandplug does not provide: {error}"))
        });
        let loaded = pre.and_then(|pre| {
            let advice = "it does not export `sandplug:host/tools`; build it with a guest SDK";
            PluginPre::new(pre).map_err(|_| unusable(label, advice))
        });
        let loaded = loaded.map_err(|error| match newer_api(component) {
            Some(needs) => Error::HostTooOld { plugin: label.into(), needs, has: API_VERSION },
            None => error,
        })?;
        let slots = pool.map(|_| Pool::slots_for(component));
        Ok(Self { host, loaded, slots, unpooled: OnceCell::new() })
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn component(&self) -> &Component {
        self.loaded.instance_pre().component()
    }

    /// The code for a new instance: that for the pool, unless the instance does not fit there.
    pub(crate) async fn place(
        &self,
        limits: &Limits,
    ) -> wasmtime::Result<(&PluginPre<InstanceState>, Option<Slots>)> {
        let Some((pool, count)) = self.host.0.pool.as_ref().zip(self.slots) else {
            return Ok((&self.loaded, None));
        };
        match pool.take(count).filter(|_| limits.memory <= SLOT_BYTES) {
            Some(slots) => Ok((&self.loaded, Some(slots))),
            None => Ok((Box::pin(self.unpooled.get_or_try_init(|| self.copy())).await?, None)),
        }
    }

    /// Wasmtime binds code to an engine, and an engine to its way of allocating.
    #[expect(unsafe_code, reason = "loading compiled code trusts it")]
    async fn copy(&self) -> wasmtime::Result<PluginPre<InstanceState>> {
        let (host, component) = (self.host.clone(), self.loaded.instance_pre().component().clone());
        let copying = tokio::task::spawn_blocking(move || {
            let (linker, code) = (&host.0.linker, component.serialize()?);
            // SAFETY: this process has loaded these same bytes already.
            let copy = unsafe { Component::deserialize(linker.engine(), code) }?;
            PluginPre::new(linker.instantiate_pre(&copy)?)
        });
        copying.await?
    }
}

/// The latest version of our WIT that the component names, if this host is older.
fn newer_api(component: &Component) -> Option<String> {
    let (ty, engine) = (component.component_type(), component.engine());
    let ours = Version::parse(API_VERSION).ok()?;
    ty.imports(engine)
        .chain(ty.exports(engine))
        .filter_map(|(name, _)| name.strip_prefix("sandplug:host/")?.split_once('@'))
        .filter_map(|(_, version)| Version::parse(version).ok())
        .filter(|version| *version > ours)
        .max()
        .map(|version| version.to_string())
}

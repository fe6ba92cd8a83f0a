//! A compiled plugin, and how bytes become one.

use std::{fmt, sync::Arc};

use serde_json::{Map, Value};
use wasmtime::component::Component;

use super::{blocking, unusable};
#[cfg(feature = "compiler")]
use crate::recording::ForwarderCode;
use crate::{
    Error, Host, Manifest, Policy, Start,
    instance::{Code, describe},
    policy,
    schema::Schemas,
};

/// A compiled component, shared by all of its instances. Clones are cheap.
#[derive(Clone)]
pub struct Plugin(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub(crate) code: Arc<Code>,
    pub(crate) name: String,
    digest: String,
    pub(crate) manifest: Arc<Manifest>,
    schemas: Schemas,
    /// Compiled when it is first recorded or replayed.
    #[cfg(feature = "compiler")]
    forwarder: tokio::sync::OnceCell<Arc<ForwarderCode>>,
}

impl Plugin {
    /// `label` stands for the plugin in errors. `make` may block, and also gives the digest.
    pub(crate) async fn load(
        host: Host,
        label: String,
        name: Option<String>,
        make: impl FnOnce(&Host, &str) -> Result<(Component, String), Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let plugin = label.clone();
        let (code, digest) = blocking(move || {
            let (component, digest) = make(&host, &plugin)?;
            Ok((Arc::new(Code::link(host, &plugin, &component)?), digest))
        })
        .await?;
        let json = describe(&code).await.map_err(|reason| {
            unusable(&label, format!("its `describe` function failed: {reason}"))
        })?;
        let (manifest, schemas) = blocking(move || {
            let read = Manifest::parse(&json).and_then(|manifest| {
                let schemas = Schemas::compile(&manifest)?;
                Ok((Arc::new(manifest), schemas))
            });
            read.map_err(|reason| unusable(&label, reason))
        })
        .await?;
        let name = name.unwrap_or_else(|| digest.clone());
        Ok(Self(Arc::new(Loaded {
            code,
            name,
            digest,
            manifest,
            schemas,
            #[cfg(feature = "compiler")]
            forwarder: tokio::sync::OnceCell::new(),
        })))
    }

    /// What the plugin says of itself.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// `sha256:` and the hash of its bytes.
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    /// A policy that grants what the plugin requests, as TOML to read and edit.
    pub fn suggested_policy(&self) -> String {
        policy::suggest(&self.0.manifest.capabilities)
    }

    /// Where granting what it requests protects less than it may seem to.
    pub fn warnings(&self) -> Vec<String> {
        policy::warnings(&self.0.manifest.capabilities)
    }

    /// Starts an instance, when awaited. It gets what is both requested and granted.
    pub fn start(&self, policy: impl Into<Arc<Policy>>) -> Start {
        Start::new(self.clone(), policy.into())
    }

    #[cfg(feature = "compiler")]
    pub(crate) async fn forwarder(&self) -> Result<Arc<ForwarderCode>, Error> {
        self.0
            .forwarder
            .get_or_try_init(|| ForwarderCode::compile(Arc::clone(&self.0.code)))
            .await
            .cloned()
    }

    /// The JSON text to call `tool` with, if the input is fit for it.
    pub(crate) fn encode_input(&self, tool: &str, mut input: Value) -> Result<String, Error> {
        let Some(schema) = self.0.schemas.of(tool) else {
            let names: Vec<_> = self.0.manifest.tools.iter().map(|tool| &*tool.name).collect();
            return Err(Error::UnknownTool { tool: tool.into(), known: names.join(", ") });
        };
        schema.admit(&mut input).map_err(|reason| Error::Input { tool: tool.into(), reason })
    }

    /// The settings as the plugin is to get them.
    pub(crate) fn check_settings(
        &self,
        given: Map<String, Value>,
    ) -> Result<Map<String, Value>, String> {
        let declared = || self.0.manifest.settings();
        let names: Vec<_> = declared().map(|(name, _)| name.as_str()).collect();
        if let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str())) {
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(format!("the plugin has no setting `{unknown:.64}`; it has: {known}"));
        }
        let Some(schema) = &self.0.schemas.settings else { return Ok(given) };
        let mut settings = Value::from(given.clone());
        schema.admit(&mut settings).map_err(|reason| {
            let quoted = |name| [format!("`{name}`"), format!("\"{name}\"")];
            let meant =
                declared().find(|(name, _)| quoted(*name).iter().any(|it| reason.contains(it)));
            let advice = meant.and_then(|(_, it)| it.get("description")?.as_str());
            format!("bad setting: {reason}. {:.300}", advice.unwrap_or("See `sandplug inspect`."))
        })?;
        // To a model, a blank is no value. From an embedder, it may be a variable that was not set.
        match given.iter().find(|(name, value)| !value.is_null() && settings.get(name).is_none()) {
            Some((name, _)) => Err(format!("the setting `{name}` is blank; give it a value")),
            None => Ok(settings.as_object().cloned().unwrap_or_default()),
        }
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugin").field("name", &self.0.name).finish_non_exhaustive()
    }
}

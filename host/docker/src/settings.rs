//! The provider's settings, and what all of its parts share.

use std::{
    collections::HashMap,
    env,
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use sandplug_network::ProxySettings;
use sandplug_oci::parse_docker_reference;
use sandplug_sandbox::{Failure, Home, Result, SecretString};
use sha2::{Digest, Sha256};

use crate::{Docker, engine::Engine, link::WeakLink};

const DEFAULT_IMAGE: &str = "docker.io/library/python:3.13";

pub(crate) struct Settings {
    pub(crate) home: Home,
    pub(crate) engine: Engine,
    /// What `base` is.
    pub(crate) image: String,
    pub(crate) runtime: Option<String>,
    pub(crate) max_processes: Option<u32>,
    pub(crate) proxy: Option<ProxySettings>,
    /// So that the handles to one sandbox share a relay.
    pub(crate) links: Mutex<HashMap<String, WeakLink>>,
    /// When a create last swept the home.
    pub(crate) swept_at_millis: AtomicU64,
}

impl Settings {
    /// What marks a container, an image or a volume as Sandplug's, and as this home's.
    pub(crate) fn labels(&self) -> HashMap<String, String> {
        let digest = Sha256::digest(self.home.state().as_os_str().as_encoded_bytes());
        HashMap::from([(HOME_LABEL.into(), format!("{:.16}", hex::encode(digest)))])
    }
}

pub(crate) const HOME_LABEL: &str = "sandplug.home";

/// Settings for a [`Docker`] provider.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DockerBuilder {
    home: Option<Home>,
    host: Option<String>,
    image: Option<String>,
    runtime: Option<String>,
    max_processes: Option<u32>,
    proxy: Option<SecretString>,
    no_proxy: Option<String>,
}

impl DockerBuilder {
    /// Where the records of its sandboxes are kept. Default: [`Home::from_env`].
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// The engine's address, such as `unix:///run/podman/podman.sock`.
    ///
    /// Default: `DOCKER_HOST`, then the current Docker context, then the usual sockets.
    pub fn host(mut self, address: impl Into<String>) -> Self {
        self.host = Some(address.into());
        self
    }

    /// The image that the template `base` is, as `docker run` would take it.
    ///
    /// Default: `SANDPLUG_DOCKER_IMAGE`, or `python:3.13`.
    pub fn image(mut self, reference: impl Into<String>) -> Self {
        self.image = Some(reference.into());
        self
    }

    /// One of the engine's runtimes, such as gVisor's `runsc`.
    ///
    /// Default: `SANDPLUG_DOCKER_RUNTIME`, or the engine's own default.
    pub fn runtime(mut self, name: impl Into<String>) -> Self {
        self.runtime = Some(name.into());
        self
    }

    /// How many processes and threads one sandbox may have at once.
    ///
    /// Default: 1,024 where the engine can enforce that. A number given here is enforced or refused.
    pub fn max_processes(mut self, count: u32) -> Self {
        self.max_processes = Some(count);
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

    /// Checks the settings. The engine is not asked anything before the first sandbox.
    pub fn build(self) -> Result<Docker> {
        if self.max_processes == Some(0) {
            let message = "a sandbox needs at least one process; raise `max_processes`";
            return Err(Failure::invalid("docker.max-processes", message));
        }
        let image = self.image.or_else(|| variable("SANDPLUG_DOCKER_IMAGE"));
        let image = image.unwrap_or_else(|| DEFAULT_IMAGE.into());
        parse_docker_reference(&image).map_err(|_| {
            let message = "the image for `base` (SANDPLUG_DOCKER_IMAGE) must be a plain reference \
                in lower case, such as `python:3.13`, without `oci://`";
            Failure::invalid("docker.image", message)
        })?;
        Ok(Docker::with(Arc::new(Settings {
            home: self.home.map_or_else(Home::from_env, Ok)?,
            engine: Engine::new(self.host),
            image,
            runtime: self.runtime.or_else(|| variable("SANDPLUG_DOCKER_RUNTIME")),
            max_processes: self.max_processes,
            proxy: ProxySettings::choose("docker.proxy", self.proxy, self.no_proxy)?,
            links: Mutex::default(),
            swept_at_millis: AtomicU64::new(0),
        })))
    }
}

/// One that is empty counts as not set.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|text| !text.is_empty()).map(|text| text.to_string_lossy().into())
}

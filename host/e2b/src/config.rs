//! A client's settings. What is set here beats the environment.

use std::{sync::Arc, time::Duration};

use reqwest::{Url, header::HeaderValue};
use sandplug_remote::settings::{Variables, base_url, unfit};
use sandplug_sandbox::{Failure, FailureKind, Result};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    E2b,
    api::{Api, Plan},
    http::{Http, Transport, secret_header},
};

/// Settings for an [`E2b`] client.
#[derive(Clone, Default)]
#[must_use]
pub struct E2bBuilder {
    vars: Variables,
    api_key: Option<SecretString>,
    domain: Option<String>,
    api_url: Option<String>,
    sandbox_url: Option<String>,
    volume_api_url: Option<String>,
    proxy: Option<String>,
    request_timeout: Option<Duration>,
    keepalive: Option<Duration>,
    retries: Option<u32>,
    integration: Option<String>,
}

pub(crate) struct Config {
    pub(crate) api_key: HeaderValue,
    pub(crate) domain: String,
    pub(crate) api_url: Url,
    pub(crate) sandbox_url: Option<Url>,
    pub(crate) volume_api_url: Option<Url>,
    pub(crate) keepalive: Duration,
    pub(crate) http: Http,
    pub(crate) plan: Plan,
}

impl E2bBuilder {
    /// Reads `E2B_*` and `SSL_CERT_FILE` from these, and nothing from this process's environment.
    pub fn vars(
        mut self,
        vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.vars = Variables::given(vars);
        self
    }

    /// Default: `E2B_API_KEY`. It goes to the control plane, and never to a sandbox.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(key.into().into());
        self
    }

    /// A region's domain, or a self-hosted one. Default: `E2B_DOMAIN`, else `e2b.app`.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.domain = Some(domain.into());
        self
    }

    /// The control plane. Default: `E2B_API_URL`, else `https://api.` and the domain.
    pub fn api_url(mut self, url: impl Into<String>) -> Self {
        self.api_url = Some(url.into());
        self
    }

    /// One address for all sandboxes. Default: `E2B_SANDBOX_URL`, else by the domain.
    pub fn sandbox_url(mut self, url: impl Into<String>) -> Self {
        self.sandbox_url = Some(url.into());
        self
    }

    /// Where the content of volumes is. Default: `E2B_VOLUME_API_URL`, else by the domain.
    ///
    /// It gets a volume's own token, and never the API key.
    pub fn volume_api_url(mut self, url: impl Into<String>) -> Self {
        self.volume_api_url = Some(url.into());
        self
    }

    /// An HTTP proxy for all requests. Default: by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// How long a request may take with its retries, and a transfer may idle. Default: 1 minute.
    ///
    /// It never limits a command.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = Some(timeout);
        self
    }

    /// How often a quiet stream is pinged, in whole seconds. Default: 50.
    ///
    /// One that stays silent for twice as long counts as stalled.
    pub fn keepalive(mut self, interval: Duration) -> Self {
        self.keepalive = Some(interval);
        self
    }

    /// How often a request that is safe to repeat is tried again. Default: 3.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Names the program that uses this client, such as `app/1.0`, in the `User-Agent`.
    pub fn integration(mut self, name: impl Into<String>) -> Self {
        self.integration = Some(name.into());
        self
    }

    /// Checks the settings. Nothing is sent.
    pub fn build(self) -> Result<E2b> {
        if self.vars.get("E2B_DEBUG").is_some_and(|debug| debug.eq_ignore_ascii_case("true")) {
            return Err(unfit("E2B_DEBUG", "unset it, and set E2B_API_URL and E2B_SANDBOX_URL"));
        }
        let domain = self.domain.clone().or_else(|| self.vars.get("E2B_DOMAIN"));
        let domain = domain.unwrap_or_else(|| "e2b.app".into());
        if !is_domain(&domain) {
            return Err(unfit("E2B_DOMAIN", "give a bare domain, such as e2b.app"));
        }
        let url = |given: &Option<String>, name| {
            given
                .clone()
                .or_else(|| self.vars.get(name))
                .map(|url| base_url(name, &url))
                .transpose()
        };
        let api_url = url(&self.api_url, "E2B_API_URL")?;
        let keepalive = self.keepalive.unwrap_or(Duration::from_secs(50));
        if !(1..=3600).contains(&keepalive.as_secs()) || keepalive.subsec_nanos() != 0 {
            return Err(unfit("keepalive", "give from 1 to 3,600 whole seconds"));
        }
        let config = Config {
            api_key: self.key()?,
            api_url: api_url
                .map_or_else(|| base_url("E2B_DOMAIN", &format!("https://api.{domain}")), Ok)?,
            sandbox_url: url(&self.sandbox_url, "E2B_SANDBOX_URL")?,
            volume_api_url: url(&self.volume_api_url, "E2B_VOLUME_API_URL")?,
            domain,
            keepalive,
            http: Http::new(&self.transport()?)?,
            plan: Plan::default(),
        };
        let timeout = self.request_timeout.unwrap_or(Duration::from_mins(1));
        Ok(E2b { api: Api { config: Arc::new(config), timeout } })
    }

    fn key(&self) -> Result<HeaderValue> {
        let key = self.api_key.clone().or_else(|| self.vars.get("E2B_API_KEY").map(Into::into));
        let key = key.filter(|key| !key.expose_secret().trim().is_empty()).ok_or_else(|| {
            let message = "E2B needs an API key; set E2B_API_KEY to one from its dashboard";
            Failure::new(FailureKind::Unauthenticated, "provider.no-key", message)
        })?;
        secret_header(key.expose_secret().trim())
            .ok_or_else(|| unfit("E2B_API_KEY", "it contains a control character; copy it again"))
    }

    fn transport(&self) -> Result<Transport> {
        let http2 = match self.vars.get("E2B_HTTP_VERSION").as_deref() {
            None | Some("2") => true,
            Some("1.1") => false,
            Some(_) => return Err(unfit("E2B_HTTP_VERSION", "give 2 or 1.1")),
        };
        let connection_retries =
            self.vars.get("E2B_CONNECTION_RETRIES").map_or(Ok(3), |n| n.parse());
        let integration = self.integration.as_ref().map(|name| format!(" {name}"));
        let integration = integration.unwrap_or_default();
        HeaderValue::from_str(&integration)
            .map_err(|_| unfit("integration", "it contains a control character"))?;
        Ok(Transport {
            user_agent: format!("sandplug-e2b/{}{integration}", env!("CARGO_PKG_VERSION")),
            http2,
            proxy: self.proxy.clone(),
            ambient_proxies: self.vars.are_ambient(),
            authorities: self.vars.authorities()?,
            retries: self.retries.unwrap_or(3),
            connection_retries: connection_retries
                .map_err(|_| unfit("E2B_CONNECTION_RETRIES", "give a whole number"))?,
        })
    }
}

/// Whether it can follow `name.` in a URL and leave that a host, with or without a port.
pub(crate) fn is_domain(text: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-:".contains(&byte);
    (1..=253).contains(&text.len()) && text.bytes().all(plain)
}

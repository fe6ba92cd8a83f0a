//! Reaching envd, E2B's agent inside a sandbox. The API key never comes this way.

mod errors;
mod rpc;
mod version;
pub(crate) mod wire;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use reqwest::{
    Client, Method, RequestBuilder, Response, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use sandplug_sandbox::{Failure, Result};
use secrecy::{ExposeSecret, SecretString};
use semver::Version;

pub(crate) use self::{
    errors::{Code, EnvdError},
    rpc::{Messages, Rpc},
    version::Feature,
};
pub(crate) use crate::http::Replay;
use crate::{
    api::{Api, wire::Access},
    client::sandbox_path,
    config::{Config, is_domain},
    http::{self, SendError, malformed, secret_header},
};

const PORT: u16 = 49983;
const TOKEN: HeaderName = HeaderName::from_static("x-access-token");

/// Where one host serves every sandbox, so that they can share connections.
const SHARED_HOST_DOMAINS: [&str; 7] = [
    "e2b.app",
    "e2b.dev",
    "e2b.pro",
    "e2b-staging.dev",
    "e2b-tango.dev",
    "e2b-juliett.dev",
    "foxtrot-2.e2b.dev",
];

#[derive(Clone)]
pub(crate) struct Envd {
    config: Arc<Config>,
    target: Arc<Target>,
    timeout: Duration,
}

struct Target {
    id: String,
    domain: String,
    version: Version,
    token: Option<SecretString>,
    headers: HeaderMap,
    url: Url,
    /// Needs no routing headers.
    own_url: Url,
}

impl Envd {
    pub(crate) fn new(api: &Api, access: Access) -> Result<Self> {
        let Access { id, envd_version, envd_access_token: token, domain } = access;
        let config = Arc::clone(&api.config);
        let unusable = || malformed("a sandbox with an unusable id, domain or token");
        let domain = domain.filter(|domain| !domain.is_empty()).unwrap_or(config.domain.clone());
        if sandbox_path(&id).is_err() || !is_domain(&domain) {
            return Err(unusable());
        }
        let url_of = |name: &str| match &config.sandbox_url {
            Some(url) => Ok(url.clone()),
            None => Url::parse(&format!("https://{name}.{domain}")).map_err(|_| unusable()),
        };
        let own_url = url_of(&format!("{PORT}-{id}"))?;
        let shared = SHARED_HOST_DOMAINS.contains(&domain.as_str());
        let url = if shared { url_of("sandbox")? } else { own_url.clone() };

        let mut headers = HeaderMap::new();
        headers.insert("e2b-sandbox-id", HeaderValue::from_str(&id).map_err(|_| unusable())?);
        headers.insert("e2b-sandbox-port", PORT.into());
        let token = token.filter(|token| !token.expose_secret().is_empty());
        if let Some(token) = &token {
            headers.insert(TOKEN, secret_header(token.expose_secret()).ok_or_else(unusable)?);
        }
        let version = version::parse(&envd_version)?;
        let target = Arc::new(Target { id, domain, version, token, headers, url, own_url });
        Ok(Self { config, target, timeout: api.timeout })
    }

    pub(crate) fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub(crate) fn id(&self) -> &str {
        &self.target.id
    }

    pub(crate) fn host(&self, port: u16) -> String {
        format!("{port}-{}.{}", self.target.id, self.target.domain)
    }

    pub(crate) fn request_timeout(&self) -> Duration {
        self.timeout
    }

    pub(crate) fn keepalive(&self) -> Duration {
        self.config.keepalive
    }

    pub(crate) fn access_token(&self) -> Option<&SecretString> {
        self.target.token.as_ref()
    }

    /// For someone who sends no headers.
    pub(crate) fn public_url(&self, path: &str) -> Url {
        http::under(&self.target.own_url, path)
    }

    /// A file transfer, with no timeout.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_on(&self.config.http.transfers, method, path)
    }

    /// Anything but a success is an error. It has no timeout, since an upload takes what it takes.
    pub(crate) async fn send(
        &self,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<Response, EnvdError> {
        let is_transient = |refusal: &http::Refusal| matches!(refusal.status, 429 | 503);
        match self.config.http.send(request, replay, self.timeout, is_transient).await {
            Ok(response) => Ok(response),
            Err(SendError::Refused(refusal)) => Err(self.explain(&refusal).await),
            Err(SendError::Broken(error)) if error.is_connect() => {
                Err(self.unreachable(&http::cause(&error)).into())
            }
            Err(SendError::Broken(_)) => Err(self.lost().await.into()),
        }
    }

    pub(crate) async fn body(
        &self,
        response: Response,
        max_bytes: usize,
    ) -> Result<Bytes, EnvdError> {
        match http::read_body(response, max_bytes).await {
            Ok(Some(body)) => Ok(body),
            Ok(None) => Err(errors::oversized().into()),
            Err(_) => Err(self.lost().await.into()),
        }
    }

    pub(crate) fn timed_out(&self) -> Failure {
        http::timed_out(self.timeout)
    }

    fn request_on(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        client
            .request(method, http::under(&self.target.url, path))
            .headers(self.target.headers.clone())
    }
}

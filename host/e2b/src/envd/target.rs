//! Where a sandbox is, and the token that it takes. A resume can change both.

use reqwest::{
    RequestBuilder, Url,
    header::{HeaderMap, HeaderValue},
};
use sandplug_sandbox::Result;
use secrecy::{ExposeSecret, SecretString};

use super::{ID_HEADER, PORT, PORT_HEADER};
use crate::{
    api::{sandbox_path, wire::Access},
    config::{Config, is_domain},
    http::{Refusal, malformed, secret_header},
};

const TOKEN_HEADER: &str = "x-access-token";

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

pub(super) struct Target {
    pub(super) domain: String,
    pub(super) token: Option<SecretString>,
    headers: HeaderMap,
    pub(super) url: Url,
    /// Needs no routing headers.
    pub(super) own_url: Url,
}

impl Target {
    pub(super) fn new(config: &Config, access: Access) -> Result<Self> {
        let Access { id, envd_access_token: token, domain, .. } = access;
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
        headers.insert(ID_HEADER, HeaderValue::from_str(&id).map_err(|_| unusable())?);
        headers.insert(PORT_HEADER, PORT.into());
        let token = token.filter(|token| !token.expose_secret().is_empty());
        if let Some(token) = &token {
            headers
                .insert(TOKEN_HEADER, secret_header(token.expose_secret()).ok_or_else(unusable)?);
        }
        Ok(Self { domain, token, headers, url, own_url })
    }

    /// Sends a request here, whichever target it was made for.
    pub(super) fn address(&self, request: RequestBuilder) -> reqwest::Result<RequestBuilder> {
        let (client, request) = request.headers(self.headers.clone()).build_split();
        let (mut request, mut url) = (request?, self.url.clone());
        url.set_path(request.url().path());
        url.set_query(request.url().query());
        *request.url_mut() = url;
        Ok(RequestBuilder::from_parts(client, request))
    }

    pub(super) fn differs_from(&self, other: &Self) -> bool {
        self.url != other.url || self.headers != other.headers
    }

    /// The message of a refusal, without the token.
    pub(super) fn reason(&self, refusal: &Refusal) -> String {
        refusal.reason(self.headers.get(TOKEN_HEADER))
    }
}

//! What a provider does to a sandbox's connections on their way out.

use std::collections::BTreeMap;

use secrecy::SecretString;

use crate::{Failure, Placeholder, Result, check_env};

const MAX_ITEMS: usize = 200;

/// None of this lets a connection out that the sandbox's network rules would stop.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outbound {
    /// Headers to add to its HTTPS requests.
    pub headers: Vec<HeaderRule>,
    /// For each name that headers can refer to, the audience of a workload identity token.
    pub identities: BTreeMap<String, String>,
    /// For each variable, a platform secret. It holds a placeholder that is replaced on the way.
    pub secrets: BTreeMap<String, String>,
    /// The host's own secrets, which its commands can use but not read.
    pub placeholders: Vec<Placeholder>,
    /// Where its connections go first.
    pub proxy: Option<Proxy>,
}

/// A header for one host.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeaderRule {
    /// The host's name.
    pub host: String,
    /// The header's name.
    pub name: String,
    /// On E2B it may hold `${e2b.secrets.NAME}` and `${e2b.identity.tokens.NAME}`.
    pub value: SecretString,
}

impl HeaderRule {
    /// Describes one.
    pub fn new(host: impl Into<String>, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { host: host.into(), name: name.into(), value: value.into().into() }
    }
}

/// A proxy outside the sandbox.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proxy {
    /// `socks5://HOST:PORT` on E2B; `http://` or `https://` on Daytona.
    pub url: String,
    /// Its `USER:PASSWORD`.
    pub login: Option<ProxyLogin>,
}

/// Where a proxy's `USER:PASSWORD` is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ProxyLogin {
    /// Here, as E2B takes it.
    Given(SecretString),
    /// In the platform secret of this name, as Daytona takes it.
    PlatformSecret(String),
}

impl Proxy {
    /// Describes one.
    pub fn new(url: impl Into<String>, login: Option<ProxyLogin>) -> Self {
        Self { url: url.into(), login }
    }
}

impl Outbound {
    pub(crate) fn check(&self) -> Result<()> {
        check_env(&self.secrets)?;
        let message = if self.headers.len() + self.identities.len() + self.secrets.len() > MAX_ITEMS
        {
            "a sandbox can have at most 200 header rules, identities and platform secrets in all"
        } else if self.proxy.as_ref().is_some_and(|proxy| proxy.url.contains('@')) {
            "a proxy's URL cannot hold its password; give that as a secret"
        } else {
            return Ok(());
        };
        Err(Failure::invalid("sandbox.outbound", message))
    }
}

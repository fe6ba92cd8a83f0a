//! Letting others into a sandbox, without the provider's key.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;

use crate::{Failure, Result, SandboxPath, feature};

/// Credentials for one sandbox. Each works for whoever holds it, until it expires.
///
/// A lifetime of zero, or a longer one than the provider allows, is invalid: `sharing.lifetime`.
#[async_trait]
pub trait Sharing: Send + Sync {
    /// A URL from which to `GET` a file.
    async fn download_url(&self, path: &SandboxPath, lifetime: Duration) -> Result<SignedUrl>;

    /// A URL to which to `POST` a file, as a multipart form with one part, named `file`.
    async fn upload_url(&self, path: &SandboxPath, lifetime: Duration) -> Result<SignedUrl>;

    /// A URL that reaches a port with no headers, as a browser needs. It has no slash at the end.
    async fn port_url(&self, port: u16, lifetime: Duration) -> Result<SignedUrl> {
        let _ = (port, lifetime);
        Err(Failure::unsupported(feature::SHARING_PORTS, "give out the port's URL and headers"))
    }

    /// Retires every URL so far. The provider may take half a minute to refuse them.
    async fn revoke_urls(&self) -> Result<()> {
        Err(Failure::unsupported(feature::SHARING_REVOKE, "give URLs a short lifetime"))
    }

    /// A token for the provider's own API in this sandbox. It cannot be revoked.
    async fn access_token(&self, spec: &TokenSpec) -> Result<AccessToken> {
        let _ = spec;
        Err(Failure::unsupported(feature::SHARING_TOKENS, "share single files by URL"))
    }
}

/// A URL that carries its own credential.
#[derive(Clone)]
#[non_exhaustive]
pub struct SignedUrl {
    /// The URL.
    pub url: String,
    /// When it stops working.
    pub expires_at: SystemTime,
}

impl SignedUrl {
    /// Describes one.
    pub fn new(url: impl Into<String>, expires_at: SystemTime) -> Self {
        Self { url: url.into(), expires_at }
    }
}

/// What a token allows. The default is nothing, for an hour.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TokenSpec {
    /// Running commands and terminals.
    pub processes: bool,
    /// Reading and writing every file.
    pub files: bool,
    /// Reaching these private ports.
    pub ports: Vec<u16>,
    /// How long it works.
    pub lifetime: Duration,
}

impl Default for TokenSpec {
    fn default() -> Self {
        let lifetime = Duration::from_hours(1);
        Self { processes: false, files: false, ports: Vec::new(), lifetime }
    }
}

/// A bearer token, and where it works.
#[derive(Clone)]
#[non_exhaustive]
pub struct AccessToken {
    /// The token.
    pub token: String,
    /// The base of the provider's API for the sandbox.
    pub url: String,
    /// When it stops working.
    pub expires_at: SystemTime,
}

impl AccessToken {
    /// Describes one.
    pub fn new(token: impl Into<String>, url: impl Into<String>, expires_at: SystemTime) -> Self {
        Self { token: token.into(), url: url.into(), expires_at }
    }
}

impl fmt::Debug for SignedUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignedUrl").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessToken").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

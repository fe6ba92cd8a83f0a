//! Letting others into a sandbox, without the provider's key.

use std::time::Duration;

use async_trait::async_trait;

use crate::{AccessToken, Failure, Result, SandboxPath, SignedUrl, TokenSpec, feature};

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

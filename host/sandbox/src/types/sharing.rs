//! Signed URLs and access tokens.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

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

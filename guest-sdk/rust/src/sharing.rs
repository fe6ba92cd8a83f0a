//! Letting others into a sandbox.

use std::time::{Duration, SystemTime};

use crate::{
    AccessToken, Failure, Sandbox, SignedUrl,
    host::sharing,
    time::{moment, seconds},
};

impl Sandbox {
    /// Credentials that let others into it. A lent one fails as `sandbox.lent`.
    pub fn sharing(&self) -> Sharing<'_> {
        Sharing(self)
    }
}

/// Makes credentials for one sandbox, from [`Sandbox::sharing`].
///
/// Each works for whoever holds it, for at most `sharing.max-lifetime`.
#[derive(Clone, Copy, Debug)]
pub struct Sharing<'a>(&'a Sandbox);

impl Sharing<'_> {
    /// A URL from which to `GET` a file. Needs `sharing.files`, and `files.read` for the path.
    pub fn download_url(self, path: &str, lifetime: Duration) -> Result<SignedUrl, Failure> {
        Ok(sharing::download_url(&self.0.0, path, seconds(lifetime))?)
    }

    /// A URL to which to `POST` a file, as a multipart form with one part, named `file`.
    ///
    /// Needs `sharing.files`, and `files.write` for the path.
    pub fn upload_url(self, path: &str, lifetime: Duration) -> Result<SignedUrl, Failure> {
        Ok(sharing::upload_url(&self.0.0, path, seconds(lifetime))?)
    }

    /// A URL that reaches a port with no headers. Needs `sharing.ports` and `[ports]`.
    pub fn port_url(self, port: u16, lifetime: Duration) -> Result<SignedUrl, Failure> {
        Ok(sharing::signed_port_url(&self.0.0, port, seconds(lifetime))?)
    }

    /// Retires every URL so far. The provider may take half a minute to refuse them.
    pub fn revoke_urls(self) -> Result<(), Failure> {
        Ok(sharing::revoke_urls(&self.0.0)?)
    }

    /// A token for the provider's own API, which cannot be revoked. Needs `sharing.tokens`.
    pub fn access_token(self, options: &TokenOptions) -> Result<AccessToken, Failure> {
        Ok(sharing::create_token(&self.0.0, options.to_wit())?)
    }
}

/// What a token allows: at first, nothing. It never allows more than the plugin may do itself.
#[derive(Clone, Debug)]
#[must_use]
pub struct TokenOptions {
    lifetime: Duration,
    processes: bool,
    files: bool,
    ports: Vec<u16>,
}

impl TokenOptions {
    /// For a token that works this long.
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, processes: false, files: false, ports: Vec::new() }
    }

    /// Allows commands and terminals. Needs `[processes]` and `[terminals]`.
    pub fn allow_processes(self) -> Self {
        Self { processes: true, ..self }
    }

    /// Allows reading and writing every file. Needs `files.read` and `files.write` for `/`.
    pub fn allow_files(self) -> Self {
        Self { files: true, ..self }
    }

    /// Allows reaching a private port. Needs `[ports]`.
    pub fn allow_port(mut self, port: u16) -> Self {
        self.ports.push(port);
        self
    }

    fn to_wit(&self) -> sharing::TokenOptions {
        let options = sharing::TokenOptions::new(seconds(self.lifetime));
        if self.processes {
            options.allow_processes();
        }
        if self.files {
            options.allow_files();
        }
        for &port in &self.ports {
            options.allow_port(port);
        }
        options
    }
}

impl SignedUrl {
    /// When it stops working.
    pub fn expires_at(&self) -> SystemTime {
        moment(self.expires_at_millis)
    }
}

impl AccessToken {
    /// When it stops working.
    pub fn expires_at(&self) -> SystemTime {
        moment(self.expires_at_millis)
    }
}

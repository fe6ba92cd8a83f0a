//! URLs that let their holder read or write one file, without the sandbox's token.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use sandplug_sandbox::{Result, SandboxPath};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::{E2bFiles, ROUTE, failures::invalid};

impl E2bFiles {
    /// A URL from which anyone can `GET` this file, until `expires_at` or the sandbox's end.
    ///
    /// It is made without a request, and cannot be revoked.
    pub fn download_url(
        &self,
        path: &SandboxPath,
        expires_at: Option<SystemTime>,
    ) -> Result<String> {
        self.signed_url(path, "read", expires_at)
    }

    /// A URL to which anyone can `POST` this file, until `expires_at` or the sandbox's end.
    ///
    /// The body is a multipart form with one part, named `file`.
    pub fn upload_url(&self, path: &SandboxPath, expires_at: Option<SystemTime>) -> Result<String> {
        self.signed_url(path, "write", expires_at)
    }

    fn signed_url(
        &self,
        path: &SandboxPath,
        operation: &str,
        expires_at: Option<SystemTime>,
    ) -> Result<String> {
        let Some(token) = self.envd.access_token() else {
            return Err(invalid(path, "this sandbox has no token to sign with; create a new one"));
        };
        let expiry = match expires_at.map(|time| time.duration_since(UNIX_EPOCH)).transpose() {
            Ok(since_epoch) => since_epoch.map(|duration| duration.as_secs().to_string()),
            Err(_) => return Err(invalid(path, "a URL cannot expire before 1970")),
        };
        let user = self.username()?;

        let mut signed = vec![path.as_str(), operation, user, token.expose_secret()];
        signed.extend(expiry.as_deref());
        let signature = format!("v1_{}", STANDARD_NO_PAD.encode(Sha256::digest(signed.join(":"))));

        let mut url = self.envd.public_url(ROUTE);
        url.query_pairs_mut()
            .append_pair("path", path.as_str())
            .append_pair("username", user)
            .append_pair("signature", &signature)
            .extend_pairs(expiry.map(|expiry| ("signature_expiration", expiry)));
        Ok(url.into())
    }
}

//! Signed URLs and scoped tokens. Only Daytona can sign them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::Method;
use sandplug_sandbox::{
    AccessToken, Failure, Result, SandboxPath, Sharing, SignedUrl, TokenSpec, async_trait,
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{DaytonaSandbox, http::Time, ports::check_port, toolbox::IssuedToken};

const URL_HOURS: u64 = 7 * 24;
const TOKEN_HOURS: u64 = 24;

#[derive(Deserialize)]
struct Signature {
    signature: SecretString,
    expires_at: Time,
}

#[derive(Deserialize)]
struct Preview {
    url: SecretString,
    expires_at: Time,
}

#[async_trait]
impl Sharing for DaytonaSandbox {
    async fn download_url(&self, path: &SandboxPath, lifetime: Duration) -> Result<SignedUrl> {
        self.sign("GET", "/files/download", path, lifetime).await
    }

    async fn upload_url(&self, path: &SandboxPath, lifetime: Duration) -> Result<SignedUrl> {
        self.sign("POST", "/files/upload", path, lifetime).await
    }

    async fn port_url(&self, port: u16, lifetime: Duration) -> Result<SignedUrl> {
        let body = json!({ "expires_in_seconds": seconds(lifetime, URL_HOURS)? });
        let route = format!("/ports/{}/signed-preview-urls", check_port(port)?);
        let Preview { url, expires_at } =
            self.call(self.request(Method::POST, &route)?.json(&body)).await?;
        Ok(SignedUrl::new(url.expose_secret().trim_end_matches('/'), expires_at.0))
    }

    async fn revoke_urls(&self) -> Result<()> {
        for route in ["/signing-key/rotate", "/signed-preview-urls/revoke"] {
            let IgnoredAny = self.call(self.request(Method::POST, route)?).await?;
        }
        Ok(())
    }

    async fn access_token(&self, spec: &TokenSpec) -> Result<AccessToken> {
        let operations = [("toolbox:exec", spec.processes), ("toolbox:fs", spec.files)];
        let operations: Vec<_> = operations.iter().filter(|it| it.1).map(|it| it.0).collect();
        let ports: Vec<_> = spec.ports.iter().copied().map(check_port).collect::<Result<_>>()?;
        // Both lists are always sent: one that is left out means everything.
        let ttl = seconds(spec.lifetime, TOKEN_HOURS)?;
        let grant = json!({ "operations": operations, "ports": ports, "ttl_seconds": ttl });
        let IssuedToken { access_token, expires_at } = self.toolbox.mint(&grant).await?;
        let url = self.toolbox.url("");
        let url = url.as_str().trim_end_matches('/');
        Ok(AccessToken::new(access_token.expose_secret(), url, expires_at.0))
    }
}

impl DaytonaSandbox {
    async fn sign(
        &self,
        method: &str,
        route: &str,
        path: &SandboxPath,
        lifetime: Duration,
    ) -> Result<SignedUrl> {
        let end = SystemTime::now() + Duration::from_secs(seconds(lifetime, URL_HOURS)?);
        let end = humantime::format_rfc3339_millis(end).to_string();
        let body = json!({ "method": method, "path": path.as_str(), "expires_at": end });
        let Signature { signature, expires_at: Time(expires_at) } =
            self.call(self.request(Method::POST, "/files/sign")?.json(&body)).await?;
        let expires = expires_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut url = self.toolbox.url(route);
        url.query_pairs_mut()
            .append_pair("path", path.as_str())
            .append_pair("expires", &expires.to_string())
            .append_pair("signature", signature.expose_secret());
        Ok(SignedUrl::new(url, expires_at))
    }
}

fn seconds(lifetime: Duration, max_hours: u64) -> Result<u64> {
    if lifetime.is_zero() || lifetime > Duration::from_hours(max_hours) {
        let message = format!(
            "on Daytona, the lifetime of this URL or token must be more than zero, and at most \
             {max_hours} hours"
        );
        return Err(Failure::invalid("sharing.lifetime", message));
    }
    sandplug_remote::whole_seconds(lifetime)
}

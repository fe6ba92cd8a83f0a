//! Reaching a volume's content, with a token that expires. The API key never comes this way.

use std::{
    io::ErrorKind,
    sync::{Arc, Mutex},
    time::Duration,
};

use reqwest::{Method, RequestBuilder, Response, Url, header::HeaderValue};
use sandplug_sandbox::{Failure, FailureKind, Result, SandboxPath};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{
    api::{Api, segment},
    config::is_domain,
    files::failures::{diagnose, failure},
    http::{self, E2B, Refusal, Replay, SendError, malformed, secret_header},
    lock,
};

#[derive(Deserialize)]
struct Grant {
    token: SecretString,
    domain: Option<String>,
}

pub(super) struct Content {
    api: Api,
    id: String,
    url: Url,
    authorization: Mutex<HeaderValue>,
}

impl Content {
    pub(super) async fn open(api: Api, id: &str) -> Result<Arc<Self>> {
        let (authorization, domain) = authorize(&api, id).await?;
        let domain = domain.filter(|domain| !domain.is_empty());
        let domain = domain.as_ref().unwrap_or(&api.config.domain);
        let own = Url::parse(&format!("https://api.{domain}")).ok().filter(|_| is_domain(domain));
        let base = api.config.volume_api_url.clone().or(own).ok_or_else(unusable)?;
        let url =
            http::under(&base, &format!("volumecontent/{}", segment(id).ok_or_else(unusable)?));
        Ok(Arc::new(Self { api, id: id.into(), url, authorization: authorization.into() }))
    }

    pub(super) fn timeout(&self) -> Duration {
        self.api.timeout
    }

    /// `route` is `path`, `dir` or `file`.
    pub(super) fn request(
        &self,
        method: Method,
        route: &str,
        path: &SandboxPath,
    ) -> RequestBuilder {
        let request = self.api.config.http.transfers.request(method, http::under(&self.url, route));
        request.query(&[("path", path.as_str())])
    }

    /// Sends a request about `path` that is safe to repeat. It has no timeout.
    pub(super) async fn send(
        &self,
        path: &SandboxPath,
        request: RequestBuilder,
    ) -> Result<Response> {
        let spare = request.try_clone();
        let mut outcome = self.attempt(request).await;
        if matches!(&outcome, Err(SendError::Refused(Refusal { status: 401 | 403, .. }))) {
            let (renewed, _) = authorize(&self.api, &self.id).await?;
            *lock(&self.authorization) = renewed;
            if let Some(spare) = spare {
                outcome = self.attempt(spare).await;
            }
        }
        outcome.map_err(|error| match error {
            SendError::Refused(refusal) => explain(path, &refusal),
            SendError::Broken(error) => E2B.unreachable(&http::cause(&error)),
        })
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Response, SendError> {
        let request = request.header("authorization", lock(&self.authorization).clone());
        let is_transient = |refusal: &Refusal| matches!(refusal.status, 429 | 502..=504);
        self.api.config.http.send(request, Replay::Safe, self.timeout(), is_transient).await
    }
}

/// A fresh token as a header, and the volume's domain if it has its own.
async fn authorize(api: &Api, id: &str) -> Result<(HeaderValue, Option<String>)> {
    let answer = api.on_volume(Method::GET, id).await?;
    let Grant { token, domain } = answer.ok_or_else(|| Failure::no_such_volume(id))?.json()?;
    let header = secret_header(&format!("Bearer {}", token.expose_secret()));
    Ok((header.ok_or_else(unusable)?, domain))
}

/// The server's words are matched and never shown: they can hold its own paths.
fn explain(path: &SandboxPath, refusal: &Refusal) -> Failure {
    let status = format!("HTTP {}", refusal.status);
    match refusal.status {
        401 | 403 => {
            let message = "E2B refused the volume's token; try again, or check E2B_VOLUME_API_URL";
            Failure::new(FailureKind::Unauthenticated, "volume.token", message)
        }
        404 => failure(path, ErrorKind::NotFound, "no such file or directory"),
        409 => failure(path, ErrorKind::AlreadyExists, "file exists"),
        429 => E2B.rate_limited(&status),
        502..=504 => E2B.unreachable(&status),
        507 => failure(path, ErrorKind::StorageFull, "the volume is full"),
        _ => diagnose(path, &refusal.message),
    }
}

fn unusable() -> Failure {
    malformed("a volume with an unusable domain or token")
}

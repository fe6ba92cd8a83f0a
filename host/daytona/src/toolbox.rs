//! Requests to the agent in a sandbox. They carry that sandbox's token, and never the API key.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder, Response, Url};
use sandplug_remote::{
    http::{Replay, under},
    segment,
};
use sandplug_sandbox::{Failure, FailureKind, Result};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep},
};

use crate::{
    api::{Api, Lease, Record},
    http::{self, DAYTONA, Error, Time, trusted_url},
};

const WAKING_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Toolbox {
    pub(crate) api: Api,
    target: Arc<Target>,
}

struct Target {
    id: String,
    /// It changes when Daytona moves the sandbox, and a record need not have one.
    address: watch::Sender<Option<Address>>,
    /// The caller's own, which is never replaced.
    given_token: Option<SecretString>,
    lease: Mutex<Option<Lease>>,
}

#[derive(Clone)]
struct Address {
    /// As Daytona gave it, without the id.
    proxy_url: String,
    url: Url,
}

#[derive(Deserialize)]
pub(crate) struct IssuedToken {
    pub(crate) access_token: SecretString,
    pub(crate) expires_at: Time,
}

impl Address {
    fn new(api: &Api, id: &str, proxy_url: &str) -> Result<Self> {
        let name = segment(id).ok_or_else(|| DAYTONA.malformed("an id in an unexpected format"))?;
        let mut url = proxy_url.replace("{sandbox_id}", &name).replace("{sandboxId}", &name);
        if url == proxy_url {
            url = format!("{}/{name}", url.trim_end_matches('/'));
        }
        Ok(Self { proxy_url: proxy_url.into(), url: trusted_url(&url, &api.config.api_url)? })
    }
}

impl Toolbox {
    pub(crate) fn new(
        api: &Api,
        id: &str,
        proxy_url: Option<&str>,
        lease: Option<Lease>,
    ) -> Result<Self> {
        let address = proxy_url.map(|url| Address::new(api, id, url)).transpose()?;
        let target = Target {
            id: id.into(),
            address: watch::Sender::new(address),
            given_token: None,
            lease: Mutex::new(lease),
        };
        Ok(Self { api: api.clone(), target: Arc::new(target) })
    }

    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { api: self.api.with_timeout(timeout), target: Arc::clone(&self.target) }
    }

    pub(crate) fn with_token(&self, token: SecretString) -> Self {
        let target = Target {
            id: self.id().into(),
            address: self.target.address.clone(),
            given_token: Some(token),
            lease: Mutex::default(),
        };
        Self { api: self.api.clone(), target: Arc::new(target) }
    }

    pub(crate) fn id(&self) -> &str {
        &self.target.id
    }

    pub(crate) fn has_given_token(&self) -> bool {
        self.target.given_token.is_some()
    }

    pub(crate) fn proxy_url(&self) -> Option<String> {
        self.target.address.borrow().as_ref().map(|address| address.proxy_url.clone())
    }

    pub(crate) fn url(&self, route: &str) -> Url {
        let address = self.target.address.borrow();
        // With no address, `send` refuses the request.
        under(address.as_ref().map_or(&self.api.config.api_url, |address| &address.url), route)
    }

    /// Reads the sandbox's record, and follows it if it has moved.
    pub(crate) async fn look(&self) -> Result<Record> {
        let record = Box::pin(self.api.look(self.id())).await?;
        self.relocate(&record).and(Ok(record))
    }

    pub(crate) fn relocate(&self, record: &Record) -> Result<()> {
        if let Some(proxy_url) = &record.toolbox_proxy_url {
            self.target.address.send_replace(Some(Address::new(&self.api, self.id(), proxy_url)?));
        }
        Ok(())
    }

    /// A request whose answer is read at once.
    pub(crate) fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.api.config.http.calls.request(method, self.url(route))
    }

    /// A request that may last, or whose answer may wait for its reader.
    pub(crate) fn transfer(&self, method: Method, route: &str) -> RequestBuilder {
        self.api.config.http.transfers.request(method, self.url(route))
    }

    /// Waits for one step, for as long as a request may take.
    pub(crate) fn with_deadline<T>(
        &self,
        step: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T>> {
        DAYTONA.within(self.api.timeout, step)
    }

    /// Sends a request, and reads its answer.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<T, Error> {
        self.with_deadline(async { Ok(http::json(self.send(request, replay).await?).await?) })
            .await?
    }

    /// Returns at the head of the answer. Timing it is up to the caller.
    pub(crate) async fn send(
        &self,
        mut request: RequestBuilder,
        replay: Replay,
    ) -> Result<Response, Error> {
        if self.target.address.borrow().is_none() {
            self.require_running().await?;
            return Err(DAYTONA.unreachable("the sandbox had no address yet; try again").into());
        }
        let (started, mut may_renew) = (Instant::now(), self.target.given_token.is_none());
        loop {
            let (token, spare) = (self.token().await?, request.try_clone());
            let error = match self.api.send_as(&token, request, replay).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            // After either of these nothing was done, so any request can go again.
            let is_stale = error.status() == Some(401) && error.code() != "GIT_AUTH_FAILED";
            let is_waking = error.code() == "SANDBOX_WAKING";
            if is_stale {
                self.forget_token(&token).await;
            }
            request = match spare {
                Some(spare) if is_stale && std::mem::take(&mut may_renew) => spare,
                Some(spare) if is_waking && started.elapsed() < self.api.timeout => {
                    sleep(WAKING_PAUSE).await;
                    spare
                }
                _ => return Err(Box::pin(self.explain(error, replay)).await),
            };
        }
    }

    /// Fails if the control plane says that it has ended or rests. Asking never wakes it.
    pub(crate) async fn require_running(&self) -> Result<()> {
        match self.look().await.and_then(Record::require_running) {
            Err(failure) if matches!(failure.kind(), FailureKind::Gone | FailureKind::Conflict) => {
                Err(failure)
            }
            _ => Ok(()),
        }
    }

    /// Why a stream from the sandbox broke.
    pub(crate) async fn cut(&self) -> Failure {
        let unknown = || DAYTONA.unreachable("the connection to the sandbox broke");
        self.require_running().await.err().unwrap_or_else(unknown)
    }

    pub(crate) async fn mint(&self, grant: &Value) -> Result<IssuedToken, Error> {
        let request = self.api.about(self.id(), Method::POST, "/access-token")?;
        match self.api.call(request.json(grant)).await {
            Err(error) if matches!(error.status(), Some(404 | 409)) => {
                Err(self.require_running().await.err().map_or(error, Error::from))
            }
            minted => minted,
        }
    }

    async fn token(&self) -> Result<SecretString> {
        if let Some(token) = &self.target.given_token {
            return Ok(token.clone());
        }
        let mut lease = self.target.lease.lock().await;
        if let Some(token) = lease.as_ref().and_then(Lease::fresh) {
            return Ok(token.clone());
        }
        let IssuedToken { access_token, expires_at } = Box::pin(self.mint(&json!({}))).await?;
        *lease = Some(Lease::new(access_token.clone(), Some(expires_at.0)));
        Ok(access_token)
    }

    /// Forgets a refused token, unless another request has replaced it already.
    async fn forget_token(&self, token: &SecretString) {
        let is_same = |held: &SecretString| held.expose_secret() == token.expose_secret();
        self.target.lease.lock().await.take_if(|lease| lease.fresh().is_some_and(is_same));
    }

    /// The proxy's answers don't tell an ended sandbox from a resting or an unreachable one.
    async fn explain(&self, error: Error, replay: Replay) -> Error {
        if error.refusal().is_some_and(|it| it.is_from_sandbox() || it.status == 429) {
            return error;
        }
        let may_be_done =
            replay == Replay::Unsafe && error.status().is_none_or(|status| status >= 500);
        match self.require_running().await {
            // That failure tells a caller that nothing was done.
            Err(failure) if may_be_done && failure.kind() == FailureKind::Conflict => error,
            Err(failure) => failure.into(),
            Ok(()) if error.code() == "SANDBOX_NOT_RUNNING" => {
                Failure::not_running(self.id()).into()
            }
            Ok(()) if matches!(error.status(), Some(401 | 403)) => {
                let message =
                    "the sandbox refused its access token, or the token does not allow this";
                Failure::new(FailureKind::Unauthenticated, "sandbox.token", message).into()
            }
            Ok(()) => error,
        }
    }
}

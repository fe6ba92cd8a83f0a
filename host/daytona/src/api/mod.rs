//! Requests to the control plane.

mod credential;
mod events;
mod record;
mod waiting;

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use reqwest::{Method, RequestBuilder, Response};
use sandplug_remote::{
    http::{Replay, under},
    idempotency_key, segment,
};
use sandplug_sandbox::{Failure, FailureKind, Result};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

pub(crate) use self::{
    credential::{Credential, Lease},
    record::{Record, status},
    waiting::Outages,
};
use crate::{
    config::Config,
    http::{self, DAYTONA, Error, MAX_ANSWER_BYTES, Refusal},
};

const PAGE_SIZE: u32 = 200;

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) config: Arc<Config>,
    pub(crate) timeout: Duration,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(alias = "sandboxes", alias = "snapshots", alias = "images", alias = "volumes")]
    #[serde(alias = "secrets", alias = "image_builds", alias = "ports")]
    items: Vec<T>,
    next_cursor: Option<String>,
}

impl Api {
    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { config: Arc::clone(&self.config), timeout }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let http = &self.config.http;
        // A delete is often the last thing that a runtime does.
        let client = if method == Method::DELETE { &http.clean_up } else { &http.calls };
        client.request(method, under(&self.config.api_url, path))
    }

    /// A request to `route` under a sandbox.
    pub(crate) fn about(&self, id: &str, method: Method, route: &str) -> Result<RequestBuilder> {
        // These two are routes of their own.
        let segment = segment(id).filter(|id| !matches!(id.as_str(), "search" | "batch-wait"));
        let segment = segment.ok_or_else(|| Failure::no_such_sandbox(id))?;
        Ok(self.request(method, &format!("/sandboxes/{segment}{route}")))
    }

    /// Sends a request that is safe to repeat, and reads its answer.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        self.exchange(request, Replay::Safe).await
    }

    pub(crate) async fn exchange<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<T, Error> {
        let send = |request| self.send(request, replay);
        let answer = async {
            let (_, body) = self.config.http.fetch(request, replay, MAX_ANSWER_BYTES, send).await?;
            Ok(http::decode(body)?)
        };
        DAYTONA.within(self.timeout, answer).await?
    }

    /// Returns at the head of the answer. Timing it is up to the caller.
    pub(crate) async fn send(
        &self,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<Response, Error> {
        let token = self.config.credential.token(self).await?;
        let started = Instant::now();
        let mut request = request;
        loop {
            let spare = request.try_clone();
            match (self.send_as(&token, request, replay).await, spare) {
                // Nothing was done, so any request can go again.
                (Err(error), Some(spare))
                    if error.code().ends_with("_TRANSITION_IN_PROGRESS")
                        && started.elapsed() < self.timeout / 2 =>
                {
                    sleep((started.elapsed() / 2).max(Duration::from_millis(50))).await;
                    request = spare;
                }
                (sent, _) => return sent,
            }
        }
    }

    pub(crate) async fn send_as(
        &self,
        token: &SecretString,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<Response, Error> {
        let request = request.bearer_auth(token.expose_secret());
        let sent = self.config.http.send(request, replay, self.timeout, Refusal::is_transient);
        sent.await.map_err(|error| Error::of(error, token.expose_secret()))
    }

    /// Every item of a collection: from its own route, which is up to date, or else from the index.
    pub(crate) fn listed<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        query: Vec<(&'static str, String)>,
    ) -> BoxStream<'static, Result<T>> {
        let (api, search) = (self.clone(), format!("{path}/search"));
        let items = self.items(path, query.clone()).flat_map(move |item| match item {
            Err(failure) if failure.code() == ONLY_SEARCH => api.items(&search, query.clone()),
            item => stream::iter([item]).boxed(),
        });
        items.boxed()
    }

    /// Every item at one route. Each page is fetched when the stream reaches it.
    pub(crate) fn items<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        query: Vec<(&'static str, String)>,
    ) -> BoxStream<'static, Result<T>> {
        let (api, path) = (self.clone(), path.to_owned());
        let items = DAYTONA.items(move |cursor| {
            let request = api.request(Method::GET, &path).query(&query);
            let request = request.query(&[("limit", PAGE_SIZE)]).query(&[("cursor", cursor)]);
            let api = api.clone();
            async move {
                let page: Page<T> = api.call(request).await.map_err(unless_unserved)?;
                Ok((page.items, page.next_cursor.filter(|cursor| !cursor.is_empty())))
            }
        });
        items.boxed()
    }
}

/// The failure of a search where the deployment has none.
pub(crate) const NO_SEARCH: &str = "provider.no-search";
/// That of a plain listing where the deployment has retired it for the search.
pub(crate) const ONLY_SEARCH: &str = "provider.only-search";

fn unless_unserved(error: Error) -> Failure {
    let code = match error.code() {
        "GONE" => ONLY_SEARCH,
        code if code == "SEARCH_NOT_CONFIGURED" || error.is_missing() => NO_SEARCH,
        _ => return error.into(),
    };
    Failure::new(
        FailureKind::Unsupported,
        code,
        "this Daytona deployment does not support this kind of listing or search",
    )
}

/// Makes a request that creates something safe to repeat.
pub(crate) fn keyed(request: RequestBuilder) -> Result<RequestBuilder> {
    Ok(request.header("idempotency-key", idempotency_key()?))
}

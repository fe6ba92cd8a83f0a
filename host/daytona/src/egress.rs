//! Network rules, in Daytona's terms and back.
//!
//! Daytona's policy is open, or a list of the names and IPv4 ranges that are allowed.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use sandplug_remote::{
    http::{Replay, header, reason},
    rules::{Reach, parse, texts},
};
use sandplug_sandbox::{
    Egress, Failure, FailureKind, Network, Proxy, ProxyLogin, Result, async_trait, feature,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    DaytonaSandbox,
    api::status::RUNNING,
    http::{self, DAYTONA, without_nulls},
};

const ROUTE: &str = "/network-policy";
const CONFLICT: &str = "network.conflict";
const ATTEMPTS: usize = 4;
const APPLY_PAUSE: Duration = Duration::from_millis(50);

/// A sandbox's network rules, at one revision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetworkPolicy {
    /// The rules that were last asked for.
    pub rules: Network,
    /// Whether they are in force. A resting sandbox gets them when it runs again.
    pub is_applied: bool,
    etag: String,
    /// Set by others, and kept through an update.
    outbound_proxy: Value,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    desired: Option<Rules>,
    desired_revision: i64,
    applied_revision: Option<i64>,
    status: Option<String>,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
struct Rules {
    block_all: bool,
    allow_cidrs: Vec<String>,
    allow_domains: Option<Vec<String>>,
    #[serde(default)]
    outbound_proxy: Value,
}

/// `null` is the open policy.
pub(crate) fn to_wire(network: &Network) -> Result<Value> {
    network.check()?;
    let Reach { everything, names, allowed, denied } = Reach::of(network, DAYTONA)?;
    match (everything, denied.is_empty()) {
        (true, true) => Ok(Value::Null),
        (true, false) => {
            let message = "Daytona cannot deny some destinations while it allows `*`; list only \
                the destinations to allow";
            Err(Failure::new(FailureKind::Unsupported, feature::SANDBOX_NETWORK, message))
        }
        (false, _) => Ok(without_nulls(json!({
            "block_all": true,
            "allow_cidrs": texts(&allowed),
            "allow_domains": (!names.is_empty()).then_some(names),
        }))),
    }
}

/// Adds a proxy to what [`to_wire`] gave.
pub(crate) fn with_proxy(policy: Value, proxy: Option<&Proxy>) -> Result<Value> {
    let Some(Proxy { url, login, .. }) = proxy else { return Ok(policy) };
    let secret = match login {
        Some(ProxyLogin::PlatformSecret(name)) => Some(name),
        _ => None,
    };
    if !url.starts_with("http") || login.is_some() != secret.is_some() {
        let message = "on Daytona, a proxy's URL must start with `http://` or `https://`, and its \
            login must be a platform secret";
        return Err(Failure::new(FailureKind::Unsupported, feature::OUTBOUND_PROXY, message));
    }
    let proxy = without_nulls(json!({ "url": url, "credentials_secret": secret }));
    Ok(http::merged(json!({ "outbound_proxy": proxy }), policy))
}

#[async_trait]
impl Egress for DaytonaSandbox {
    async fn rules(&self) -> Result<Network> {
        Ok(self.network_policy().await?.rules)
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        to_wire(rules)?;
        let mut attempts = 1..ATTEMPTS;
        loop {
            match self.update_network_policy(&self.network_policy().await?, rules).await {
                // These rules replace whatever the other change made of them.
                Err(failure) if failure.code() == CONFLICT && attempts.next().is_some() => {}
                updated => return updated.map(drop),
            }
        }
    }
}

impl DaytonaSandbox {
    /// Its network rules, to base an [update](Self::update_network_policy) on.
    pub async fn network_policy(&self) -> Result<NetworkPolicy> {
        self.exchange_policy(self.request(Method::GET, ROUTE)?, Replay::Safe).await
    }

    /// Replaces the rules that were `read`, and returns once a running sandbox is held to them.
    ///
    /// If they have changed since, nothing is done, and the failure is the conflict
    /// `network.conflict`.
    pub async fn update_network_policy(
        &self,
        read: &NetworkPolicy,
        rules: &Network,
    ) -> Result<NetworkPolicy> {
        let mut body = to_wire(rules)?;
        if !read.outbound_proxy.is_null() {
            let mut members = body.as_object().cloned().unwrap_or_default();
            members.insert("outbound_proxy".into(), read.outbound_proxy.clone());
            body = members.into();
        }
        let request = self.request(Method::PUT, ROUTE)?.header("if-match", &read.etag).json(&body);
        let policy = self.exchange_policy(request, Replay::Unsafe).await?;
        DAYTONA.within(self.api().timeout, self.await_application(policy)).await?
    }

    async fn await_application(&self, mut policy: NetworkPolicy) -> Result<NetworkPolicy> {
        while !policy.is_applied && self.record().await?.status == RUNNING {
            if let Some(error) = &policy.error {
                let message = format!("Daytona could not apply the rules: {error}");
                return Err(Failure::new(FailureKind::Failed, "network.not-applied", message));
            }
            sleep(APPLY_PAUSE).await;
            policy = self.network_policy().await?;
        }
        Ok(policy)
    }

    async fn exchange_policy(
        &self,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<NetworkPolicy> {
        let exchange = async {
            let response = match self.api().send(request, replay).await {
                Ok(response) => response,
                Err(error) if error.status() == Some(412) => {
                    let message =
                        "the network rules have changed since they were read; read them again";
                    return Err(Failure::new(FailureKind::Conflict, CONFLICT, message));
                }
                Err(error) => return Err(self.unless_gone(error).await.into()),
            };
            let etag = header(&response, "etag").map(String::from);
            let etag = etag.ok_or_else(|| DAYTONA.malformed("network rules with no ETag"))?;
            NetworkPolicy::new(http::json(response).await?, etag)
        };
        DAYTONA.within(self.api().timeout, exchange).await?
    }
}

impl NetworkPolicy {
    fn new(reply: Reply, etag: String) -> Result<Self> {
        let desired = reply.desired.unwrap_or_default();
        let allowed = if desired.block_all {
            [desired.allow_cidrs, desired.allow_domains.unwrap_or_default()].concat()
        } else {
            vec!["*".into()]
        };
        let mut rules = Network::default();
        rules.allow = parse(&allowed)
            .map_err(|_| DAYTONA.malformed("a network rule in an unexpected format"))?;
        let has_failed = reply.status.as_deref() == Some("failed");
        Ok(Self {
            rules,
            is_applied: reply.applied_revision == Some(reply.desired_revision),
            etag,
            outbound_proxy: without_nulls(desired.outbound_proxy),
            error: has_failed.then(|| reason(0, reply.error.as_deref().unwrap_or("failed"), None)),
        })
    }
}

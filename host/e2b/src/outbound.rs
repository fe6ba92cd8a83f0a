//! Header rules, identities and proxies, in E2B's terms.

use std::collections::BTreeMap;

use sandplug_sandbox::{Failure, FailureKind, Outbound, Proxy, ProxyLogin, Result, feature};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

/// E2B takes one rule for each host.
pub(crate) fn header_rules(outbound: &Outbound) -> Option<Value> {
    let mut hosts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for rule in &outbound.headers {
        hosts.entry(&*rule.host).or_default().insert(&rule.name, rule.value.expose_secret());
    }
    let rules =
        hosts.into_iter().map(|(host, all)| (host, json!([{ "transform": { "headers": all } }])));
    (!outbound.headers.is_empty()).then(|| rules.collect())
}

pub(crate) fn identities(outbound: &Outbound) -> Option<Value> {
    let token = |audience| json!({ "audience": audience, "tokenType": "JWT-SVID" });
    let tokens: Value = outbound.identities.iter().map(|(name, it)| (name, token(it))).collect();
    (!outbound.identities.is_empty()).then(|| json!({ "tokens": tokens }))
}

pub(crate) fn proxy(proxy: &Proxy) -> Result<Value> {
    let unfit = |message| Failure::new(FailureKind::Unsupported, feature::OUTBOUND_PROXY, message);
    let address = proxy
        .url
        .strip_prefix("socks5://")
        .ok_or_else(|| unfit("on E2B, a proxy's URL must have the form `socks5://HOST:PORT`"))?;
    let login = match &proxy.login {
        None => return Ok(json!({ "address": address })),
        Some(ProxyLogin::Given(login)) => login.expose_secret().split_once(':'),
        Some(_) => None,
    };
    let (username, password) = login.ok_or_else(|| {
        unfit("on E2B, a proxy's login must be given directly, as `USER:PASSWORD`")
    })?;
    Ok(json!({ "address": address, "username": username, "password": password }))
}

/// A refusal may quote what it was sent.
pub(crate) fn redact(outbound: &Outbound, failure: Failure) -> Failure {
    let password = match outbound.proxy.as_ref().and_then(|proxy| proxy.login.as_ref()) {
        Some(ProxyLogin::Given(login)) => {
            login.expose_secret().split_once(':').map(|login| login.1)
        }
        _ => None,
    };
    let values = outbound.headers.iter().map(|rule| rule.value.expose_secret());
    values.chain(password).fold(failure, Failure::without)
}

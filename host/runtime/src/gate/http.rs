//! The gate for the plugin's own HTTP requests: where each may go, and with which secrets.

use std::{
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddr},
};

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::Url;
use sandplug_sandbox::{Failure, FailureKind, Origin, PortUrl, Result, redact::Redactor};
use serde_json::json;

use super::{SandboxHandle, StreamSlot, views::HttpGate};
use crate::{lock, policy::Need};

const MAX_PREVIEWS: usize = 256;

/// The latest URLs of ports that the plugin was given.
pub(super) type Previews = VecDeque<(SandboxHandle, PortUrl)>;

/// A request that has been admitted.
pub(crate) struct Route {
    /// Checked, so that the name is not looked up again.
    pub(crate) addresses: Vec<SocketAddr>,
    /// These replace the plugin's of the same names.
    pub(crate) headers: HeaderMap,
    /// What to keep out of the answer, if the request carries a secret.
    pub(crate) redactor: Option<Redactor>,
    pub(crate) slot: StreamSlot,
}

impl HttpGate<'_> {
    /// Lets the plugin's own requests go there.
    pub(super) fn note_preview(self, sandbox: &SandboxHandle, way: PortUrl) -> PortUrl {
        let mut previews = lock(&self.gate.previews);
        previews.retain(|(_, known)| *known != way);
        previews.truncate(MAX_PREVIEWS - 1);
        previews.push_front((sandbox.clone(), way.clone()));
        way
    }

    pub(crate) async fn route(
        self,
        method: &Method,
        url: &Url,
        given: &HeaderMap,
    ) -> Result<Route> {
        let server = url.origin().ascii_serialization();
        let origin: Origin = server.parse()?;
        let preview = self.preview(url, given);
        let mut decision = self.gate.decide(match preview {
            Some(_) => Need::Http,
            None => Need::Reach(origin.server()),
        });
        let (slot, is_checked) = (self.gate.stream_slot()?, preview.is_none());
        // An address needs no lookup, so the approver is spared one that the policy refuses.
        if decision.is_ok() && is_checked && url.domain().is_none() {
            decision = self.permitted(url, self.gate.wait(resolve(url)).await?).map(drop);
        }

        // The query may hold what a header should.
        let target = format!("{method} {server}{}", url.path());
        let sandbox = preview.as_ref().map(|(sandbox, _)| sandbox.id());
        let arguments = || json!({ "method": method.as_str(), "url": url.as_str() });
        self.gate.conclude_with("http.request", decision, sandbox, &target, arguments).await?;
        let (headers, redactor) = if let Some((sandbox, way)) = preview {
            // Its address may serve someone else once the sandbox has ended.
            self.gate.wait(sandbox.0.info()).await?;
            (header_map(way.headers)?, None)
        } else {
            let headers = header_map(self.secret_headers(&origin).await?)?;
            let redactor =
                (!headers.is_empty()).then(|| self.gate.given.secrets.redactor().clone());
            (headers, redactor)
        };

        // Only now, since a lookup takes the name out of the host, and a name can carry data.
        let mut addresses = self.gate.wait(resolve(url)).await?;
        if is_checked {
            let permitted = self.permitted(url, addresses);
            if let Err(denial) = &permitted {
                self.gate.trail().record("http.request", None, &target, Some(denial))?;
            }
            addresses = permitted?;
        }
        Ok(Route { addresses, headers, redactor, slot })
    }

    /// Those of a server's addresses that the policy allows, or the denial of the first.
    fn permitted(self, url: &Url, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>> {
        let permits = |address| self.gate.decide(Need::Connect(url.domain(), address));
        let first = addresses.first().map_or(Ok(()), |&first| permits(first));
        addresses.retain(|&address| permits(address).is_ok());
        if addresses.is_empty() { first.and(Ok(addresses)) } else { Ok(addresses) }
    }

    /// One address can serve many sandboxes, which the headers then tell apart.
    fn preview(self, url: &Url, given: &HeaderMap) -> Option<(SandboxHandle, PortUrl)> {
        let leads_there = |PortUrl { url: base, headers, .. }: &PortUrl| {
            Url::parse(&format!("{base}/"))
                .is_ok_and(|base| format!("{url}/").starts_with(base.as_str()))
                && headers.iter().all(|(name, value)| given.get(name).is_some_and(|it| it == value))
        };
        lock(&self.gate.previews).iter().find(|(_, way)| leads_there(way)).cloned()
    }

    async fn secret_headers(self, origin: &Origin) -> Result<Vec<(String, String)>> {
        let mut headers = Vec::new();
        for (name, secret) in &self.gate.policy.secrets {
            let Some(http) = secret.http.as_ref().filter(|http| http.host == *origin) else {
                continue;
            };
            self.gate.admit("secrets.http", Need::SecretHeader(name), None, name).await?;
            let value = http.format.replace("{}", self.gate.given.secrets.value(name)?);
            headers.push((http.header.clone(), value));
        }
        Ok(headers)
    }
}

async fn resolve(url: &Url) -> Result<Vec<SocketAddr>> {
    let (host, port) =
        (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
    // RFC 6761, which not every resolver knows.
    if host.ends_with(".localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into()]);
    }
    let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.dedup();
    let unknown = || {
        Failure::new(
            FailureKind::Unavailable,
            "http.dns",
            format!("cannot resolve the host name {host}"),
        )
    };
    Some(found).filter(|found| !found.is_empty()).ok_or_else(unknown)
}

fn header_map(pairs: Vec<(String, String)>) -> Result<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let unfit = || {
            Failure::invalid(
                "http.header",
                format!("the HTTP header `{name}` has an invalid name or value"),
            )
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| unfit())?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(&name).map_err(|_| unfit())?, value))
    };
    pairs.into_iter().map(header).collect()
}

//! The gate for what belongs to the account: its secrets, identities and proxies, and all of it at once.

use sandplug_sandbox::{
    AccountRequest, Failure, PortUrl, ProxyLogin, Result, SandboxSpec, Service, feature,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{SandboxHandle, views::PlatformGate};
use crate::{
    ownership::Kind,
    policy::{Need, PlatformNeed},
};

impl PlatformGate<'_> {
    pub(crate) async fn account(
        self,
        action: &'static str,
        request: AccountRequest,
    ) -> Result<String> {
        let decision = self.gate.decide(Need::Account(request.area(), request.writes()));
        let arguments = json!(request);
        self.gate
            .conclude_with(action, decision, None, &subject(&arguments), || arguments.clone())
            .await?;
        self.answer(self.gate.wait(self.gate.owned.host.provider.account(&request)).await)
    }

    pub(crate) async fn service(
        self,
        action: &'static str,
        sandbox: &SandboxHandle,
        mut request: Service,
    ) -> Result<String> {
        let is_of_ports = request.feature() == feature::PORTS_EXPOSED;
        let mut decision =
            self.gate.decide(if is_of_ports { Need::Ports } else { Need::Processes });
        if matches!(request, Service::AttachSecrets { .. } | Service::UnexposePort { .. }) {
            decision = decision.and(self.gate.ownership(sandbox).await?.refuse_lent());
        }
        if let Service::AttachSecrets { names } = &request {
            decision = decision.and_then(|()| {
                names.iter().try_for_each(|name| self.allow(PlatformNeed::Secret(name)))
            });
        }
        let arguments = json!(request);
        self.gate
            .conclude_with(action, decision, Some(sandbox.id()), &subject(&arguments), || {
                arguments.clone()
            })
            .await?;
        if let Service::PullVolume { volume, .. } = &mut request {
            *volume =
                self.gate.artifacts().find("volumes.pull", Kind::Volume, volume).await?.stored.id;
        }
        self.answer(self.gate.wait(sandbox.0.service(&request)).await)
    }

    /// No rule of the policy binds what is done through the endpoint.
    pub(crate) async fn mcp(
        self,
        sandbox: &SandboxHandle,
        servers: Option<Value>,
    ) -> Result<PortUrl> {
        let is_ours = self.gate.ownership(sandbox).await?.refuse_lent();
        let decision = is_ours
            .and_then(|()| self.gate.decide(Need::Processes))
            .and_then(|()| self.allow(PlatformNeed::Mcp));
        self.gate
            .conclude_with("services.mcp", decision, Some(sandbox.id()), &"", || json!(servers))
            .await?;
        let way = self.gate.wait(sandbox.0.mcp(servers.as_ref())).await?;
        Ok(self.gate.http().note_preview(sandbox, way))
    }

    pub(super) fn decide_extras(self, spec: &SandboxSpec) -> Result<()> {
        let outbound = &spec.outbound;
        let proxy = outbound.proxy.iter().flat_map(|proxy| {
            let secret = match &proxy.login {
                Some(ProxyLogin::PlatformSecret(name)) => Some(PlatformNeed::Secret(name)),
                _ => None,
            };
            [PlatformNeed::Proxy(&proxy.url)].into_iter().chain(secret)
        });
        let mut needs = (outbound.headers.iter().map(|_| PlatformNeed::HeaderRules))
            .chain(outbound.identities.values().map(|audience| PlatformNeed::Audience(audience)))
            .chain(outbound.secrets.values().map(|name| PlatformNeed::Secret(name)))
            .chain(spec.vendor_options.keys().map(|name| PlatformNeed::VendorOption(name)))
            .chain(proxy);
        needs.try_for_each(|need| self.allow(need))?;

        // The provider would fill in any of the account's secrets.
        let texts =
            outbound.headers.iter().flat_map(|it| [&*it.host, &it.name, it.value.expose_secret()]);
        texts.flat_map(|text| text.split("${").skip(1)).try_for_each(|rest| {
            let inner = rest.split_once('}').map_or("", |(inner, _)| inner);
            match (inner.strip_prefix("e2b.secrets."), inner.strip_prefix("e2b.identity.tokens.")) {
                (Some(name), _) => self.allow(PlatformNeed::Secret(name)),
                (_, Some(name)) if outbound.identities.contains_key(name) => Ok(()),
                _ => Err(Failure::invalid(
                    "sandbox.outbound",
                    "a `${…}` names neither a platform secret nor one of the sandbox's identities",
                )),
            }
        })
    }

    fn allow(self, need: PlatformNeed<'_>) -> Result<()> {
        self.gate.decide(Need::Platform(need))
    }

    /// A vendor's record can quote what it was given, as a webhook's deliveries do.
    fn answer(self, answer: Result<Value>) -> Result<String> {
        let redactor = self.gate.given.secrets.redactor();
        let mut value = answer.map_err(|failure| redactor.failure(&failure))?;
        redactor.json(&mut value);
        Ok(value.to_string())
    }
}

/// What a request is about, for the trail.
fn subject(arguments: &Value) -> String {
    const KEYS: &str =
        "id name names target team template_id sandbox_id volume sources destination port";
    let named = KEYS.split(' ').filter_map(|key| arguments.get(key).filter(|it| !it.is_null()));
    let named = named.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
    // Its login, path or query may be a credential.
    let url = arguments.get("url").and_then(|url| reqwest::Url::parse(url.as_str()?).ok());
    named.chain(url.map(|url| url.origin().ascii_serialization())).collect::<Vec<_>>().join(" ")
}

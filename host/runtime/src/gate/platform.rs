//! The gate for what belongs to the account: its secrets, identities and proxies, and all of it at once.

use sandplug_sandbox::{
    AccountRequest, Failure, PortUrl, ProxyLogin, Result, SandboxSpec, Service, feature,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{SandboxHandle, views::PlatformGate};
use crate::{
    ownership::Kind,
    policy::{LastingGrant, LastingGrants, Need, PlatformNeed},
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
        if let Service::AttachSecrets { names } = &request {
            let attached = || names.iter().cloned().map(LastingGrant::PlatformSecret);
            self.gate.change_grants(sandbox, |grants| grants.extend(attached())).await?;
        }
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

    /// The grants for a new sandbox's outbound settings and vendor options, if it has them all.
    pub(super) fn decide_extras(self, spec: &SandboxSpec) -> Result<LastingGrants> {
        use LastingGrant::{Audience, HeaderRules, PlatformSecret, Proxy, VendorOption};

        let (outbound, mut grants) = (&spec.outbound, LastingGrants::new());
        let mut add =
            |grant: LastingGrant| self.gate.decide(grant.need()).map(|()| grants.extend([grant]));
        let proxy = outbound.proxy.iter().flat_map(|proxy| {
            let secret = match &proxy.login {
                Some(ProxyLogin::PlatformSecret(name)) => Some(PlatformSecret(name.clone())),
                _ => None,
            };
            [Proxy(proxy.url.clone())].into_iter().chain(secret)
        });
        (outbound.headers.iter().map(|_| HeaderRules))
            .chain(outbound.identities.values().cloned().map(Audience))
            .chain(outbound.secrets.values().cloned().map(PlatformSecret))
            .chain(spec.vendor_options.keys().cloned().map(VendorOption))
            .chain(proxy)
            .try_for_each(&mut add)?;

        // The provider would fill in any of the account's secrets.
        let texts =
            outbound.headers.iter().flat_map(|it| [&*it.host, &it.name, it.value.expose_secret()]);
        texts.flat_map(|text| text.split("${").skip(1)).try_for_each(|rest| {
            let inner = rest.split_once('}').map_or("", |(inner, _)| inner);
            match (inner.strip_prefix("e2b.secrets."), inner.strip_prefix("e2b.identity.tokens.")) {
                (Some(name), _) => add(PlatformSecret(name.into())),
                (_, Some(name)) if outbound.identities.contains_key(name) => Ok(()),
                _ => Err(Failure::invalid(
                    "sandbox.outbound",
                    "a `${…}` placeholder names neither a platform secret nor one of the sandbox's identities",
                )),
            }
        })?;
        Ok(grants)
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

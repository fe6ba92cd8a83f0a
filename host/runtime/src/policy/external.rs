//! The policy's tables for what lies outside the sandboxes: servers, secrets and the embedder.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf};

use sandplug_sandbox::{Destination, Failure, FailureKind, Origin};
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    Exposure, Policy,
    decide::needs_line,
    grants::{allowed, denied},
};

/// `[http]`: the plugin's own requests. With `[ports]`, they may also go to its sandboxes' ports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpGrant {
    /// Where they may go, besides the servers that secrets are for. Default: nowhere.
    #[serde(deserialize_with = "allowed")]
    pub allow: Vec<Destination>,
    /// The exceptions. Default: none.
    #[serde(deserialize_with = "denied")]
    pub deny: Vec<Destination>,
}

/// `[secrets.NAME]`: a value that the plugin uses by name, and is never given.
///
/// With neither `from_env` nor `from_file`, it comes from [`Start::secret`](crate::Start::secret).
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SecretGrant {
    /// The host's variable that holds it.
    pub from_env: Option<String>,
    /// The host's file that holds it. In a policy's file, a relative path starts at its folder.
    pub from_file: Option<PathBuf>,
    /// The header in which the host sends it to one server, which the plugin may then reach.
    pub http: Option<HttpSecret>,
    /// The server to which git in a sandbox may offer it as a password.
    pub git: Option<GitSecret>,
    /// The variable in which sandboxes get a placeholder, and the server that gets the value instead.
    pub placeholder: Option<PlaceholderSecret>,
    /// Whether the plugin may put it in a sandbox's variables, and so read it. Default: no.
    pub env: bool,
    /// The registry to which the provider may offer it as a password, in a build.
    pub registry: Option<RegistrySecret>,
    /// Whether the plugin may give it to the provider: as a platform secret, a webhook's key or a
    /// proxy's login. Default: no.
    pub platform: bool,
}

/// A secret's `registry`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RegistrySecret {
    /// As an image's name starts, such as `ghcr.io`. Docker Hub is `docker.io`.
    pub host: String,
    /// Whose password it is.
    pub username: String,
}

impl RegistrySecret {
    /// Describes one.
    pub fn new(host: impl Into<String>, username: impl Into<String>) -> Self {
        Self { host: host.into(), username: username.into() }
    }
}

/// A secret's `http`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpSecret {
    /// The one server that gets it.
    #[serde(deserialize_with = "origin")]
    pub host: Origin,
    /// The header's name.
    pub header: String,
    /// The header's value, with `{}` for the secret. Default: that alone.
    #[serde(default = "bare")]
    pub format: String,
}

/// A secret's `placeholder`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PlaceholderSecret {
    /// The variable that holds the placeholder, for every command.
    pub variable: String,
    /// The one server that gets the value. `sandboxes.network` must allow it.
    #[serde(deserialize_with = "origin")]
    pub host: Origin,
    /// The one header in which the placeholder is replaced.
    pub header: String,
}

impl PlaceholderSecret {
    /// Describes one.
    pub fn new(variable: impl Into<String>, host: Origin, header: impl Into<String>) -> Self {
        Self { variable: variable.into(), host, header: header.into() }
    }
}

/// A secret's `git`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GitSecret {
    /// The one server that git offers it to.
    #[serde(deserialize_with = "origin")]
    pub host: Origin,
    /// Whose password it is.
    pub username: String,
    /// Whether the plugin may write it to a sandbox's disk. Default: no.
    #[serde(default)]
    pub store: bool,
}

impl HttpSecret {
    /// Sends the secret alone in `header`.
    pub fn new(host: Origin, header: impl Into<String>) -> Self {
        Self { host, header: header.into(), format: bare() }
    }
}

impl GitSecret {
    /// One that may not be stored.
    pub fn new(host: Origin, username: impl Into<String>) -> Self {
        Self { host, username: username.into(), store: false }
    }
}

impl SecretGrant {
    /// The error is to follow the secret's name.
    fn check(&self) -> Result<(), String> {
        let is_variable = |name: &str| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let is_header = |name: &str| http::HeaderName::try_from(name).is_ok();
        // No value is quoted: it could be the secret itself, in the wrong place.
        let reason = match &self.http {
            _ if self.from_env.is_some() && self.from_file.is_some() => {
                "has both `from-env` and `from-file`; keep one"
            }
            _ if self.from_env.as_deref().is_some_and(|name| !is_variable(name)) => {
                "needs a variable's name in `from-env`, with no `$`, and not the value"
            }
            Some(http) if !is_header(&http.header) => {
                "needs a header's name in `http.header`, such as \"Authorization\""
            }
            Some(http) if !http.format.contains("{}") => {
                "needs `{}` in `http.format`, as in \"Bearer {}\""
            }
            _ if self.placeholder.as_ref().is_some_and(|it| !is_variable(&it.variable)) => {
                "needs a variable's name in `placeholder.variable`, with no `$`"
            }
            _ if self.placeholder.as_ref().is_some_and(|it| !is_header(&it.header)) => {
                "needs a header's name in `placeholder.header`, such as \"Authorization\""
            }
            _ => return Ok(()),
        };
        Err(reason.into())
    }
}

impl Policy {
    /// The error is to follow "the secret".
    pub(crate) fn check_secrets(&self) -> Result<(), String> {
        let mut variables = BTreeMap::new();
        for (name, secret) in &self.secrets {
            secret.check().map_err(|reason| format!("`{name}` {reason}"))?;
            if let Some(other) =
                secret.placeholder.as_ref().and_then(|it| variables.insert(&it.variable, name))
            {
                return Err(format!(
                    "`{name}` has the same `placeholder.variable` as `{other}`; change one"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn decide_server(&self, server: &Destination) -> Result<(), Failure> {
        let rules = self.http_rules();
        if rules.allow.iter().any(|rule| rule.covers(server))
            && !rules.deny.iter().any(|rule| rule.matches(server))
        {
            return Ok(());
        }
        Err(self.out_of_reach(&server.to_string()))
    }

    pub(super) fn decide_address(
        &self,
        name: Option<&str>,
        address: SocketAddr,
    ) -> Result<(), Failure> {
        let is_permitted = self.http_rules().permits(name, address);
        is_permitted.then_some(()).ok_or_else(|| self.out_of_reach(&address.to_string()))
    }

    fn out_of_reach(&self, server: &str) -> Failure {
        let HttpGrant { allow, deny } = self.http.clone().unwrap_or_default();
        let act = format!("send a request to `{server}`");
        if let Some(rule) =
            deny.iter().find(|rule| server.parse().is_ok_and(|it| rule.matches(&it)))
        {
            let message = format!("may not {act}: `http.deny` has `{rule}`");
            return Failure::new(FailureKind::Denied, "policy.http.deny", message);
        }
        let wanted = allow.iter().map(ToString::to_string).chain([server.into()]);
        needs_line("http.allow", act, &wanted.collect::<Vec<_>>().into())
    }

    pub(super) fn decide_secret(&self, name: &str, exposure: Exposure<'_>) -> Result<(), Failure> {
        let secret = self.secrets.get(name);
        let git = secret.and_then(|secret| secret.git.as_ref());
        let (is_granted, key, act, line) = match exposure {
            Exposure::Env => {
                (secret.is_some_and(|it| it.env), "env", "put it in a sandbox", "`env = true`")
            }
            Exposure::Placeholder => (
                secret.is_some_and(|it| it.placeholder.is_some()),
                "placeholder",
                "let a sandbox use it",
                r#"`placeholder = { variable = "…", host = "…", header = "…" }`"#,
            ),
            Exposure::Git => (
                git.is_some(),
                "git",
                "give it to git",
                r#"`git = { host = "…", username = "…" }`"#,
            ),
            Exposure::Platform => (
                secret.is_some_and(|it| it.platform),
                "platform",
                "give it to the provider",
                "`platform = true`",
            ),
            Exposure::Registry(host) => (
                secret.and_then(|it| it.registry.as_ref()).is_some_and(|it| it.host == host),
                "registry",
                "offer it to this image's registry",
                r#"`registry = { host = "…", username = "…" }`"#,
            ),
            Exposure::GitStore => (
                git.is_some_and(|it| it.store),
                "git.store",
                "store it in a sandbox",
                "`store = true` in `git`",
            ),
        };
        is_granted.then_some(()).ok_or_else(|| {
            let message = format!("the secret `{name:.64}`: may not {act}; the policy needs {line} under `[secrets.{name:.64}]`");
            Failure::new(FailureKind::Denied, format!("policy.secrets.{key}"), message)
        })
    }
}

fn bare() -> String {
    "{}".into()
}

fn origin<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Origin, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(Error::custom)
}

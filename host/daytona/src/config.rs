//! A client's settings. What is set here beats the environment.

use std::{sync::Arc, time::Duration};

use reqwest::Url;
use sandplug_remote::{
    http::{Http, Transport},
    settings::{Variables, base_url, unfit},
};
use sandplug_sandbox::{Failure, FailureKind, Result};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Daytona,
    api::{Api, Credential},
};

const API_URL: &str = "DAYTONA_V2_API_URL";

/// Settings for a [`Daytona`] client.
#[derive(Clone, Default)]
#[must_use]
pub struct DaytonaBuilder {
    vars: Variables,
    api_key: Option<SecretString>,
    jwt: Option<(SecretString, String)>,
    api_url: Option<String>,
    events: Option<bool>,
    proxy: Option<String>,
    request_timeout: Option<Duration>,
    retries: Option<u32>,
}

pub(crate) struct Config {
    pub(crate) credential: Credential,
    pub(crate) api_url: Url,
    pub(crate) events: bool,
    pub(crate) http: Http,
}

impl DaytonaBuilder {
    /// Reads the `DAYTONA_*` variables from these, and nothing from this process's environment.
    pub fn vars(
        mut self,
        vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.vars = Variables::given(vars);
        self
    }

    /// Default: `DAYTONA_API_KEY`. It goes to the control plane, and never to a sandbox.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(key.into().into());
        self
    }

    /// In place of a key. Default: `DAYTONA_JWT_TOKEN` and `DAYTONA_PROJECT_ID`.
    pub fn jwt(mut self, token: impl Into<String>, project_id: impl Into<String>) -> Self {
        self.jwt = Some((token.into().into(), project_id.into()));
        self
    }

    /// The control plane. Default: `DAYTONA_V2_API_URL`, else `https://api.daytona.com`.
    pub fn api_url(mut self, url: impl Into<String>) -> Self {
        self.api_url = Some(url.into());
        self
    }

    /// Whether a long wait for a state opens the event socket, or only polls.
    /// Default: `DAYTONA_SANDBOX_EVENTS`, else yes.
    pub fn events(mut self, events: bool) -> Self {
        self.events = Some(events);
        self
    }

    /// An HTTP proxy for all requests. Default: by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// How long a request may take with its retries, and a transfer may idle. Default: 1 minute.
    ///
    /// It never limits a command.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = Some(timeout);
        self
    }

    /// How often a request that is safe to repeat is tried again. Default: 3.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Checks the settings. Nothing is sent.
    pub fn build(self) -> Result<Daytona> {
        let retries = self.retries.unwrap_or(3);
        let config = Config {
            credential: self.credential()?,
            api_url: self.control_plane()?,
            events: self.events.map_or_else(|| self.events_variable(), Ok)?,
            http: Http::new(&Transport {
                user_agent: concat!("sandplug-daytona/", env!("CARGO_PKG_VERSION")).into(),
                http2: true,
                proxy: self.proxy,
                ambient_proxies: self.vars.are_ambient(),
                authorities: self.vars.authorities()?,
                retries,
                connection_retries: retries,
            })?,
        };
        let timeout = self.request_timeout.unwrap_or(Duration::from_mins(1));
        Ok(Daytona { api: Api { config: Arc::new(config), timeout } })
    }

    fn control_plane(&self) -> Result<Url> {
        match self.api_url.clone().or_else(|| self.vars.get(API_URL)) {
            Some(url) => base_url(API_URL, &url),
            // Daytona's SDK warns, and then sends the key to the cloud that was not meant.
            None if self.vars.get("DAYTONA_API_URL").is_some() => Err(unfit(
                "DAYTONA_API_URL",
                "it is for the v0 API; unset it, or set DAYTONA_V2_API_URL too",
            )),
            None => base_url(API_URL, "https://api.daytona.com"),
        }
    }

    fn credential(&self) -> Result<Credential> {
        let (key, jwt) = match (self.api_key.clone(), self.jwt.clone()) {
            (None, None) => {
                let project = self.vars.get("DAYTONA_PROJECT_ID").unwrap_or_default();
                let jwt = self.vars.get("DAYTONA_JWT_TOKEN").map(|jwt| (jwt.into(), project));
                (self.vars.get("DAYTONA_API_KEY").map(Into::into), jwt)
            }
            given => given,
        };
        match (key, jwt) {
            (Some(key), None) => Ok(Credential::Key(checked("DAYTONA_API_KEY", &key)?)),
            (None, Some((_, project))) if project.is_empty() => {
                Err(unfit("DAYTONA_JWT_TOKEN", "set DAYTONA_PROJECT_ID with it"))
            }
            (None, Some((jwt, project))) => {
                Ok(Credential::exchanged(checked("DAYTONA_JWT_TOKEN", &jwt)?, project))
            }
            (Some(_), Some(_)) => {
                Err(unfit("DAYTONA_JWT_TOKEN", "set either this token or an API key, not both"))
            }
            (None, None) => {
                let message =
                    "Daytona needs an API key; set DAYTONA_API_KEY to one from its dashboard";
                Err(Failure::new(FailureKind::Unauthenticated, "provider.no-key", message))
            }
        }
    }

    fn events_variable(&self) -> Result<bool> {
        const NAME: &str = "DAYTONA_SANDBOX_EVENTS";
        match self.vars.get(NAME).map(|word| word.to_lowercase()).as_deref() {
            None | Some("1" | "true" | "on") => Ok(true),
            Some("0" | "false" | "off") => Ok(false),
            Some(_) => Err(unfit(NAME, "give 1 or 0")),
        }
    }
}

fn checked(setting: &str, secret: &SecretString) -> Result<SecretString> {
    let secret = secret.expose_secret().trim();
    if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(unfit(
            setting,
            "it is empty, or contains a space or a character that is not printable ASCII; copy it \
             again",
        ));
    }
    Ok(secret.into())
}

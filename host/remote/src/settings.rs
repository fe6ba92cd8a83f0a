//! Reading a client's settings.

use std::{collections::HashMap, env, fmt::Display, fs};

use reqwest::{Certificate, Url};
use sandplug_sandbox::{Failure, Result};

/// The variables that a client reads: this process's, unless it was given others.
#[derive(Clone, Default)]
pub struct Variables(Option<HashMap<String, String>>);

impl Variables {
    /// These, and none of this process's.
    pub fn given(vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        Self(Some(vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }

    /// Whether they are this process's.
    pub fn are_ambient(&self) -> bool {
        self.0.is_none()
    }

    /// An empty variable is an unset one, as it is to the platforms' own SDKs.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = match &self.0 {
            Some(vars) => vars.get(name)?.clone(),
            None => env::var_os(name)?.to_string_lossy().into_owned(),
        };
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The certificates in a given `SSL_CERT_FILE`. The TLS library reads this process's itself.
    pub fn authorities(&self) -> Result<Option<Vec<Certificate>>> {
        const NAME: &str = "SSL_CERT_FILE";
        let Some(path) = self.get(NAME).filter(|_| !self.are_ambient()) else { return Ok(None) };
        let found = Certificate::from_pem_bundle(&fs::read(path).map_err(|it| unfit(NAME, it))?);
        let found = found.ok().filter(|found| !found.is_empty());
        found.map(Some).ok_or_else(|| unfit(NAME, "give a file of certificates in PEM form"))
    }
}

/// Never repeats the value: a URL can hold a password.
pub fn unfit(setting: &str, fix: impl Display) -> Failure {
    Failure::invalid("provider.setting", format!("cannot use the setting {setting}: {fix}"))
}

/// Parses a URL that paths are to go under.
pub fn base_url(setting: &str, text: &str) -> Result<Url> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.authority().find('@').is_none()
            && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(text).ok().filter(is_base);
    url.ok_or_else(|| unfit(setting, "give an http or https URL, with no password or query"))
}

//! A company's proxy, through which sandboxes' connections can be sent.

use std::env;

use percent_encoding::percent_decode_str;
use sandplug_sandbox::{Destination, ExposeSecret, Failure, Result, SecretString};
use url::Url;

/// Where the proxy is, and what goes round it.
#[derive(Clone, Debug)]
pub struct ProxySettings {
    /// `HOST:PORT`.
    pub(crate) address: String,
    /// `USER:PASSWORD`.
    pub(crate) login: Option<SecretString>,
    /// What is reached directly.
    pub(crate) exceptions: Vec<Destination>,
}

impl ProxySettings {
    /// From what a provider's builder was given, or else `SANDPLUG_PROXY` and `SANDPLUG_NO_PROXY`.
    ///
    /// `exceptions` are network rules, with commas between them. A bad URL fails with `code`.
    pub fn choose(
        code: &'static str,
        url: Option<SecretString>,
        exceptions: Option<String>,
    ) -> Result<Option<Self>> {
        let variable = |name| env::var_os(name).map(|text| text.to_string_lossy().into_owned());
        let url = url.map(|url| url.expose_secret().into());
        let url = url.or_else(|| variable("SANDPLUG_PROXY")).filter(|url| !url.is_empty());
        let exceptions = exceptions.or_else(|| variable("SANDPLUG_NO_PROXY")).unwrap_or_default();
        url.map(|url| Self::parse(code, &url, &exceptions)).transpose()
    }

    fn parse(code: &'static str, url: &str, exceptions: &str) -> Result<Self> {
        // The URL is not quoted, since it may hold a password.
        let unfit = || {
            let message = "a proxy's URL must have the form `http://HOST:PORT` or \
                `http://USER:PASSWORD@HOST:PORT`";
            Failure::invalid(code, message)
        };
        let url = Url::parse(url).ok().filter(|it| it.scheme() == "http" && it.path() == "/");
        let url = url.ok_or_else(unfit)?;
        let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or_else(unfit)?;
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = percent_decode_str(&login).decode_utf8().map_err(|_| unfit())?;
        let exceptions = exceptions.split(',').map(str::trim).filter(|rule| !rule.is_empty());
        Ok(Self {
            address: format!("{host}:{port}"),
            login: (login != ":").then(|| SecretString::from(&*login)),
            exceptions: exceptions.map(str::parse).collect::<Result<_>>()?,
        })
    }
}

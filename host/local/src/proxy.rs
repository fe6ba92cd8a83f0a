//! A company's proxy, through which sandboxes' connections can be sent.

use percent_encoding::percent_decode_str;
use sandplug_sandbox::{Destination, Failure, Result, SecretString};
use url::Url;

#[derive(Debug)]
#[cfg_attr(not(local_sandboxes), expect(dead_code))]
pub(crate) struct ProxySettings {
    /// `HOST:PORT`.
    pub(crate) address: String,
    /// `USER:PASSWORD`.
    pub(crate) login: Option<SecretString>,
    /// What is reached directly.
    pub(crate) exceptions: Vec<Destination>,
}

impl ProxySettings {
    /// `exceptions` are network rules, with commas between them.
    pub(crate) fn parse(url: &str, exceptions: &str) -> Result<Self> {
        // The URL is not quoted, since it may hold a password.
        let unfit = || {
            let message = "a proxy is `http://HOST:PORT`, or `http://USER:PASSWORD@HOST:PORT`";
            Failure::invalid("local.proxy", message)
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

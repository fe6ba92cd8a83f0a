//! The one server that a secret is for.

use std::{fmt, str::FromStr};

use crate::{Destination, Failure, Hosts, Result};

/// A scheme, a host and a port: `example.com`, `example.com:8443` or `http://127.0.0.1:8080`.
///
/// The scheme is `https` unless it is written out, so nothing travels in the clear by accident.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    is_secure: bool,
    /// One name or one address, with its port.
    server: Destination,
}

impl Origin {
    /// The network rule that matches its host and port, and nothing else.
    pub fn server(&self) -> &Destination {
        &self.server
    }

    /// Whether it is reached over HTTPS.
    pub fn is_secure(&self) -> bool {
        self.is_secure
    }

    /// Its host, with the port unless that is the scheme's usual one, as in a `Host` header.
    pub fn authority(&self) -> String {
        let (server, usual) = (self.server.to_string(), Self::default_port(self.is_secure));
        server.strip_suffix(&format!(":{usual}")).unwrap_or(&server).into()
    }

    fn default_port(is_secure: bool) -> u16 {
        if is_secure { 443 } else { 80 }
    }
}

impl FromStr for Origin {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        let unfit = || {
            // What stands before an `@` may be a password.
            let shown = text.rsplit('@').next().unwrap_or_default();
            let message = format!(
                "`{shown:.100}` is not one server; write `example.com`, `example.com:8443` or \
                 `http://127.0.0.1:8080`, with no user or path"
            );
            Failure::invalid("origin.invalid", message)
        };
        let (is_secure, rest) = match text.split_once("://") {
            None => (true, text),
            Some(("https", rest)) => (true, rest),
            Some(("http", rest)) => (false, rest),
            Some(_) => return Err(unfit()),
        };
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        let mut server: Destination = authority.parse().map_err(|_| unfit())?;
        if server.port().is_none() {
            let with_port = format!("{authority}:{}", Self::default_port(is_secure));
            server = with_port.parse().map_err(|_| unfit())?;
        }
        let is_one = matches!(server.hosts(), Hosts::Name(_) | Hosts::Range(_))
            && server.port().is_some()
            && !authority.contains('/');
        is_one.then_some(Self { is_secure, server }).ok_or_else(unfit)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_secure { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority())
    }
}

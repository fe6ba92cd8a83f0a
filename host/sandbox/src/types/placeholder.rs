//! Secrets that a sandbox can use, but never read.

use std::{any::Any, fmt};

use secrecy::SecretString;

use crate::Origin;

/// A secret for which the sandbox gets a stand-in text. The provider puts the value in its place on
/// the way out, in one header of requests to one server, and redacts it from that server's answers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Placeholder {
    /// The variable in which commands find the text: letters, digits and `_`.
    pub variable: String,
    /// The one server that gets the value.
    pub origin: Origin,
    /// The header in which the text is replaced, also inside a `Basic` login.
    pub header: String,
    /// The secret.
    pub value: SecretString,
}

impl Placeholder {
    /// Describes one.
    pub fn new(
        variable: impl Into<String>,
        origin: Origin,
        header: impl Into<String>,
        value: impl Into<SecretString>,
    ) -> Self {
        Self { variable: variable.into(), origin, header: header.into(), value: value.into() }
    }

    /// What the sandbox gets. It is of no use elsewhere, and never changes, so it may be saved.
    pub fn text(&self) -> String {
        format!("sandplug-{}-placeholder", self.variable)
    }
}

/// An HTTP proxy in a sandbox, through which one [`Placeholder`] works until this is dropped.
#[non_exhaustive]
pub struct SecretProxy {
    /// Its URL, as the sandbox sees it.
    pub url: String,
    /// The sandbox's file with the certificates that its clients must trust.
    pub certificates: String,
    _open: Box<dyn Any + Send + Sync>,
}

impl SecretProxy {
    /// Describes one, which closes when `guard` is dropped.
    pub fn new(url: String, certificates: String, guard: impl Any + Send + Sync) -> Self {
        Self { url, certificates, _open: Box::new(guard) }
    }
}

impl fmt::Debug for SecretProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretProxy").field("url", &self.url).finish_non_exhaustive()
    }
}

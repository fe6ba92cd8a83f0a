//! The address of a server in a sandbox.

use std::fmt;

/// The way to a port.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortUrl {
    /// The scheme, host and port, with no slash at the end.
    pub url: String,
    /// What every request must carry. For a private port, they hold its token.
    pub headers: Vec<(String, String)>,
}

impl PortUrl {
    /// Describes one.
    pub fn new(url: impl Into<String>, headers: Vec<(String, String)>) -> Self {
        Self { url: url.into(), headers }
    }
}

impl fmt::Debug for PortUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PortUrl").field("url", &self.url).finish_non_exhaustive()
    }
}

//! Reaching the servers in a sandbox.

use std::{fmt, time::Duration};

use async_trait::async_trait;

use crate::{Result, poll::poll_until};

/// A sandbox's TCP ports.
#[async_trait]
pub trait Ports: Send + Sync {
    /// The ports that its programs listen on, in order, without the provider's own.
    async fn list(&self) -> Result<Vec<u16>>;

    /// Where HTTP and WebSocket requests reach a port, whether or not it listens yet.
    ///
    /// Port 0 and the provider's own are invalid, with the code `port.reserved`.
    async fn url(&self, port: u16) -> Result<PortUrl>;

    /// Waits until a program listens on `port`. `false` if none does in time.
    async fn wait(&self, port: u16, time: Duration) -> Result<bool> {
        poll_until(time, || async { Ok(self.list().await?.contains(&port)) }).await
    }
}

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

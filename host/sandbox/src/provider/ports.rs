//! Reaching the servers in a sandbox.

use std::time::Duration;

use async_trait::async_trait;

use crate::{PortUrl, Result, poll::poll_until};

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

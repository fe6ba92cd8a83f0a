//! Changing where a sandbox may connect to.

use async_trait::async_trait;

use crate::{Network, Result};

/// A sandbox's outgoing connections.
#[async_trait]
pub trait Egress: Send + Sync {
    /// The rules in force, or rules that permit the same.
    async fn rules(&self) -> Result<Network>;

    /// Replaces all rules, and returns once new connections are held to them.
    ///
    /// Rules that cannot be enforced exactly are [`Failure::unsupported`](crate::Failure::unsupported), and change nothing.
    async fn set_rules(&self, rules: &Network) -> Result<()>;
}

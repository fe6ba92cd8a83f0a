//! Changing where a sandbox may connect to.

use async_trait::async_trait;

use crate::{ConnectionCount, Failure, Network, Placeholder, Result, SecretProxy, feature};

const USE_ANOTHER: &str = "use another provider";

/// A sandbox's outgoing connections.
#[async_trait]
pub trait Egress: Send + Sync {
    /// The rules in force, or rules that permit the same.
    async fn rules(&self) -> Result<Network>;

    /// Replaces all rules, and returns once new connections are held to them.
    ///
    /// Rules that cannot be enforced exactly are [`Failure::unsupported`], and change nothing.
    async fn set_rules(&self, rules: &Network) -> Result<()>;

    /// Where it has tried to connect. Each attempt is counted to only one caller, in any process.
    ///
    /// The latest refusals are repeated to later callers, with a count of zero.
    async fn take_connections(&self) -> Result<Vec<ConnectionCount>> {
        Err(Failure::unsupported(feature::NETWORK_LOG, USE_ANOTHER))
    }

    /// Replaces the secrets that it can use. Later commands of this handle get their variables.
    ///
    /// The values are kept in memory only. After a stop, they work again once this handle is used.
    async fn set_placeholders(&self, placeholders: &[Placeholder]) -> Result<()> {
        let _ = placeholders;
        Err(Failure::unsupported(feature::OUTBOUND_PLACEHOLDERS, USE_ANOTHER))
    }

    /// Lets one program use a secret for a while, with no effect on any other. It sets no variable.
    async fn open_secret_proxy(&self, placeholder: &Placeholder) -> Result<SecretProxy> {
        let _ = placeholder;
        Err(Failure::unsupported(feature::OUTBOUND_PLACEHOLDERS, USE_ANOTHER))
    }
}

//! The gate for a scope's key-value state.

use sandplug_sandbox::{Failure, FailureKind, Result};

use super::views::StateGate;
use crate::{
    Written,
    policy::{Need, Size},
    store::namespace::Namespace,
};

const MAX_KEY_BYTES: usize = 512;

impl StateGate<'_> {
    pub(crate) async fn get(self, key: &str) -> Result<Option<Vec<u8>>> {
        let space = self.admit("state.get", key).await?;
        self.gate.wait(space.get(check_key(key)?)).await
    }

    pub(crate) async fn keys(self, prefix: &str) -> Result<Vec<String>> {
        let space = self.admit("state.keys", prefix).await?;
        if prefix.len() > MAX_KEY_BYTES {
            return Ok(Vec::new());
        }
        self.gate.wait(space.keys(prefix)).await
    }

    pub(crate) async fn put(self, key: &str, value: Option<&[u8]>) -> Result<()> {
        let space =
            self.admit(if value.is_some() { "state.set" } else { "state.remove" }, key).await?;
        self.within_quota(self.gate.wait(space.put(check_key(key)?, value)).await?).map(drop)
    }

    pub(crate) async fn swap(
        self,
        key: &str,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<bool> {
        let space = self.admit("state.compare-and-swap", key).await?;
        self.within_quota(self.gate.wait(space.swap(check_key(key)?, expected, value)).await?)
    }

    async fn admit(self, action: &'static str, key: &str) -> Result<Namespace> {
        self.gate.admit(action, Need::State, None, &key).await?;
        let (scope, grant) =
            (&self.gate.trail().scope, self.gate.policy.state.clone().unwrap_or_default());
        let space =
            Namespace::new(&self.gate.owned.host.store, &["state", &scope.plugin, &scope.tenant]);
        Ok(space.max_keys(grant.max_keys).max_bytes(grant.max_size))
    }

    /// Whether it was written.
    fn within_quota(self, written: Written) -> Result<bool> {
        let Written::OverQuota = written else { return Ok(matches!(written, Written::Done)) };
        let grant = self.gate.policy.state.clone().unwrap_or_default();
        let message = format!(
            "the state would go past `state.max-size` ({}) or `state.max-keys` ({}); \
             remove some, or raise them",
            Size(grant.max_size),
            grant.max_keys
        );
        Err(Failure::new(FailureKind::Limit, "limit.state", message))
    }
}

fn check_key(key: &str) -> Result<&str> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(key);
    }
    Err(Failure::invalid("state.key", "a key must be 1 to 512 bytes long"))
}

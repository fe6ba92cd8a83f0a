//! The gate for a scope's key-value state.

use sandplug_sandbox::{Failure, FailureKind, Result};

use super::Gate;
use crate::{
    Written,
    policy::{Need, Size},
    store::namespace::Namespace,
};

const MAX_KEY_BYTES: usize = 512;

impl Gate {
    pub(crate) async fn get_state(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let space = self.state("state.get", key).await?;
        self.wait(space.get(check_key(key)?)).await
    }

    pub(crate) async fn state_keys(&self, prefix: &str) -> Result<Vec<String>> {
        let space = self.state("state.keys", prefix).await?;
        if prefix.len() > MAX_KEY_BYTES {
            return Ok(Vec::new());
        }
        self.wait(space.keys(prefix)).await
    }

    pub(crate) async fn put_state(&self, key: &str, value: Option<&[u8]>) -> Result<()> {
        let space =
            self.state(if value.is_some() { "state.set" } else { "state.remove" }, key).await?;
        self.within_quota(self.wait(space.put(check_key(key)?, value)).await?).map(drop)
    }

    pub(crate) async fn swap_state(
        &self,
        key: &str,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<bool> {
        let space = self.state("state.compare-and-swap", key).await?;
        self.within_quota(self.wait(space.swap(check_key(key)?, expected, value)).await?)
    }

    async fn state(&self, action: &'static str, key: &str) -> Result<Namespace> {
        self.admit(action, Need::State, None, &key).await?;
        let (scope, grant) = (&self.trail().scope, self.policy.state.clone().unwrap_or_default());
        let space =
            Namespace::new(&self.owned.host.store, &["state", &scope.plugin, &scope.tenant]);
        Ok(space.max_keys(grant.max_keys).max_bytes(grant.max_size))
    }

    /// Whether it was written.
    fn within_quota(&self, written: Written) -> Result<bool> {
        let Written::OverQuota = written else { return Ok(matches!(written, Written::Done)) };
        let grant = self.policy.state.clone().unwrap_or_default();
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

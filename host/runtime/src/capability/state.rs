//! `state`: a scope's key-value store.

use super::{HostResult, InstanceState, check_transfer, wit::state as wit};

impl wit::Host for InstanceState {
    async fn get(&mut self, key: String) -> HostResult<Option<Vec<u8>>> {
        Ok(self.gate.state().get(&key).await?)
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> HostResult<()> {
        check_transfer(value.len())?;
        Ok(self.gate.state().put(&key, Some(&value)).await?)
    }

    async fn remove(&mut self, key: String) -> HostResult<()> {
        Ok(self.gate.state().put(&key, None).await?)
    }

    async fn compare_and_swap(
        &mut self,
        key: String,
        expected: Option<Vec<u8>>,
        value: Option<Vec<u8>>,
    ) -> HostResult<bool> {
        [&expected, &value].into_iter().flatten().try_for_each(|v| check_transfer(v.len()))?;
        Ok(self.gate.state().swap(&key, expected.as_deref(), value.as_deref()).await?)
    }

    async fn keys(&mut self, prefix: String) -> HostResult<Vec<String>> {
        Ok(self.gate.state().keys(&prefix).await?)
    }
}

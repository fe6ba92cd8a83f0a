//! `settings`: what the embedder has set.

use super::{InstanceState, wit::settings as wit};

impl wit::Host for InstanceState {
    async fn get_settings(&mut self) -> wasmtime::Result<String> {
        Ok(self.gate.settings_as_json())
    }
}

//! The gate for calls into the embedder.

use sandplug_sandbox::{Failure, FailureKind, Result};
use serde_json::Value;

use super::views::FunctionGate;
use crate::policy::Need;

impl FunctionGate<'_> {
    pub(crate) fn names(self) -> Vec<String> {
        let names = self.gate.given.callbacks.functions.keys();
        names.filter(|name| self.gate.decide(Need::Function(name)).is_ok()).cloned().collect()
    }

    pub(crate) async fn call(self, name: &str, input: Value) -> Result<Value> {
        let decision = self.gate.decide(Need::Function(name));
        self.gate.conclude_with("functions.call", decision, None, &name, || input.clone()).await?;
        let function = self.gate.given.callbacks.functions.get(name).ok_or_else(|| {
            let message = format!("the host application provides no function `{name}`");
            Failure::new(FailureKind::NotFound, "function.not-found", message)
        })?;
        // An embedder's error may quote the key that it called a model with.
        let redactor = self.gate.given.secrets.redactor();
        let mut output =
            self.gate.wait(function.call(input)).await.map_err(|it| redactor.failure(&it))?;
        redactor.json(&mut output);
        Ok(output)
    }
}

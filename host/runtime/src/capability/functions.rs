//! `functions`: calls into the embedder.

use sandplug_sandbox::Failure;

use super::{HostResult, InstanceState, check_answer, check_transfer, wit::functions as wit};
use crate::json;

impl wit::Host for InstanceState {
    async fn list_functions(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.gate.functions().names())
    }

    async fn call_function(&mut self, name: String, input: String) -> HostResult<String> {
        let unfit = |reason| Failure::invalid("function.input", format!("the input {reason}"));
        check_transfer(input.len())?;
        json::check_size(&input).map_err(|excess| unfit(excess.into()))?;
        let input =
            serde_json::from_str(&input).map_err(|it| unfit(format!("is not JSON: {it}")))?;
        let output = self.gate.functions().call(&name, input).await?.to_string();
        Ok(check_answer(output.len()).and(Ok(output))?)
    }
}

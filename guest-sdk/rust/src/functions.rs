//! Calls into the embedder: its model, or its own tools.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Failure, FailureKind, host::functions};

/// The names of those that the plugin may call, in order.
pub fn list() -> Vec<String> {
    functions::list_functions()
}

/// Calls one. A result that does not fit `T` fails as `function.result`.
pub fn call<T: DeserializeOwned>(name: &str, input: &impl Serialize) -> Result<T, Failure> {
    let input = serde_json::to_string(input)
        .map_err(|error| Failure::invalid("function.input", error.to_string()))?;
    serde_json::from_str(&functions::call_function(name, &input)?).map_err(|error| {
        let message = format!("the result of `{name}` is not as expected: {error}");
        Failure::new(FailureKind::Failed, "function.result", message)
    })
}

//! What the embedder has set.

use serde::de::DeserializeOwned;

use crate::{Failure, host};

/// Returns the instance's settings, as the type that [`plugin!`](crate::plugin!) declares.
pub fn settings<T: DeserializeOwned>() -> Result<T, Failure> {
    serde_json::from_str(&host::settings::get_settings())
        .map_err(|error| Failure::invalid("plugin.settings", format!("bad setting: {error}")))
}

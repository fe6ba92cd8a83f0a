//! What the embedder can set.

use model_tools::ResultSize;
use sandplug_guest::{Failure, json, settings};

#[json]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Settings {
    #[serde(default)]
    pub(crate) result_size: ResultSize,
    /// What a new workspace starts from, among the policy's templates. Default: the first.
    #[schemars(length(min = 1))]
    pub(crate) template: Option<String>,
    /// The key for calls that name none, so that their files outlast the instance. Up to 100 bytes.
    #[schemars(length(min = 1, max = 100), pattern(r"^[^\x00-\x1f\x7f]*$"))]
    pub(crate) workspace: Option<String>,
    /// Whether `copy_in` also copies what git ignores, which may hold secrets. Default: false.
    #[serde(default)]
    pub(crate) include_ignored: bool,
}

impl Settings {
    pub(crate) fn read() -> Result<Self, Failure> {
        settings()
    }
}

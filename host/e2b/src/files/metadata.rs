//! Text that is kept with a file, in its extended attributes.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use sandplug_sandbox::{Failure, Result, SandboxPath};

use super::E2bFiles;
use crate::envd::Feature;

const MAX_KEY_BYTES: usize = 246;
const MAX_BYTES: usize = 4096;
/// envd puts this before each key, and counts it.
const ATTRIBUTE_PREFIX: &str = "user.e2b.";

impl E2bFiles {
    /// Gives this metadata to each file that is written. Any write replaces all that a file had.
    ///
    /// A key is up to 246 characters of an HTTP header's name, and is stored in lower case.
    /// A value is printable ASCII with no space at either end. Together they may take
    /// 4,096 bytes, with 9 more counted for each key. Anything else is `file.metadata`.
    /// Needs envd 0.6.2.
    pub fn with_metadata(
        mut self,
        metadata: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        let mut headers = HeaderMap::new();
        let mut bytes = 0;
        for (key, value) in metadata {
            self.envd.require(Feature::Metadata)?;
            let (key, value) = (key.as_ref(), value.as_ref());
            bytes += ATTRIBUTE_PREFIX.len() + key.len() + value.len();
            if bytes > MAX_BYTES {
                return Err(refusal(key, "takes the metadata past 4,096 bytes"));
            }
            if headers.insert(header_name(key)?, header_value(key, value)?).is_some() {
                return Err(refusal(key, "is given twice; keys ignore case"));
            }
        }
        self.metadata = headers;
        Ok(self)
    }

    /// A file's metadata, which is empty if it has none. Needs envd 0.6.2.
    pub async fn metadata(&self, path: &SandboxPath) -> Result<BTreeMap<String, String>> {
        self.envd.require(Feature::Metadata)?;
        Ok(self.describe(path).await?.metadata)
    }
}

fn header_name(key: &str) -> Result<HeaderName> {
    HeaderName::try_from(format!("x-metadata-{key}"))
        .ok()
        .filter(|_| (1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains('"'))
        .ok_or_else(|| refusal(key, "must be 1 to 246 letters, digits or any of !#$%&'*+-.^_`|~"))
}

fn header_value(key: &str, value: &str) -> Result<HeaderValue> {
    // HTTP would drop the spaces at the ends.
    let intact = value.trim() == value && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    HeaderValue::from_str(value).ok().filter(|_| intact).ok_or_else(|| {
        refusal(key, "needs a value in printable ASCII, with no space at either end")
    })
}

fn refusal(key: &str, reason: &str) -> Failure {
    Failure::invalid("file.metadata", format!("the metadata key `{key:.64}` {reason}"))
}

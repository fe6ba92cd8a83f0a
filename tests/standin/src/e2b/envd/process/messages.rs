//! The requests of the Process service.

use std::collections::BTreeMap;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Start {
    #[serde(default)]
    pub(super) process: Config,
    pub(super) pty: Option<Pty>,
    pub(super) tag: Option<String>,
    pub(super) stdin: Option<bool>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Config {
    pub(super) cmd: String,
    pub(super) args: Vec<String>,
    pub(super) envs: BTreeMap<String, String>,
    pub(super) cwd: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Pty {
    #[serde(default)]
    size: Size,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    rows: u32,
    cols: u32,
}

impl Pty {
    #[expect(clippy::cast_possible_truncation, reason = "envd truncates them too")]
    pub(super) fn rows_and_cols(&self) -> (u16, u16) {
        (self.size.rows as u16, self.size.cols as u16)
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Selector {
    pub(super) pid: Option<u32>,
    pub(super) tag: Option<String>,
}

/// Any request about one process. Each method reads its own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ProcessRequest {
    pub(super) process: Selector,
    pub(super) input: Input,
    pub(super) signal: Value,
    pub(super) pty: Option<Pty>,
}

#[derive(Default, Deserialize)]
pub(super) struct Input {
    pub(super) stdin: Option<Base64>,
    pub(super) pty: Option<Base64>,
}

#[derive(Deserialize)]
pub(super) struct InputFrame {
    pub(super) start: Option<ProcessRequest>,
    pub(super) data: Option<ProcessRequest>,
    pub(super) keepalive: Option<Value>,
}

pub(super) struct Base64(pub(super) Vec<u8>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Proto3 JSON takes either alphabet, padded or not.
        let text = String::deserialize(deserializer)?;
        let text = text.trim_end_matches('=');
        let bytes = BASE64_STANDARD_NO_PAD.decode(text);
        bytes.or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text)).map(Self).map_err(Error::custom)
    }
}

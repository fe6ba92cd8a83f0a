//! What a plugin is known by.

use sha2::{Digest, Sha256};

use crate::Error;

pub(crate) const PREFIX: &str = "sha256:";

pub(crate) fn of(bytes: &[u8]) -> String {
    format!("{PREFIX}{}", hex::encode(Sha256::digest(bytes)))
}

/// The error is to follow the name of the setting.
pub(crate) fn parse(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix(PREFIX).unwrap_or(&text);
    if digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(format!("{PREFIX}{digits}"));
    }
    Err("is not `sha256:` and 64 hex digits; `sandplug inspect` shows a plugin's digest")
}

pub(crate) fn parse_setting(text: &str) -> Result<String, Error> {
    parse(text).map_err(|reason| Error::Setting(format!("the digest {reason}")))
}

pub(crate) fn check(plugin: &str, found: &str, pinned: Option<&str>) -> Result<(), Error> {
    match pinned {
        Some(pinned) if pinned != found => {
            Err(Error::Digest { plugin: plugin.into(), pinned: pinned.into(), found: found.into() })
        }
        _ => Ok(()),
    }
}

//! The bearer tokens that let HTTP clients in, each with its tenant.

use std::{
    env,
    fs::File,
    io::{Read, Write, stderr},
    path::{Path, PathBuf},
};

use axum::http::{HeaderMap, header};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::exit::{Result, Stop};

const VARIABLE: &str = "SANDPLUG_MCP_TOKEN";
const MAX_TOKENS: usize = 1024;
const MAX_TOKEN_BYTES: u64 = 4096;

/// One of a config's `[[tokens]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct TokenSource {
    tenant: String,
    from_env: Option<String>,
    pub(super) from_file: Option<PathBuf>,
}

pub(super) struct Token {
    /// Digests are compared, so that the time it takes says nothing of the token.
    pub(super) digest: [u8; 32],
    pub(super) tenant: Option<String>,
}

/// The config's tokens or, if it has none, the server's one.
pub(super) fn gather(sources: &[TokenSource]) -> Result<Vec<Token>> {
    if sources.is_empty() {
        return Ok(vec![Token { digest: digest(&servers_own()?), tenant: None }]);
    }
    if env::var_os(VARIABLE).is_some() {
        return Err(Stop::usage(format!("the config has `[[tokens]]`; unset {VARIABLE}")));
    }
    if sources.len() > MAX_TOKENS {
        return Err(Stop::usage(format!("a config takes at most {MAX_TOKENS} `[[tokens]]`")));
    }
    let mut tokens: Vec<Token> = Vec::new();
    for source in sources {
        let refuse =
            |reason| Stop::usage(format!("the token of `{:.128}` {reason}", source.tenant));
        let digest = digest(&source.read().map_err(refuse)?);
        if tokens.iter().any(|other| other.digest == digest) {
            return Err(refuse("is listed twice; give each entry a different token".into()));
        }
        tokens.push(Token { digest, tenant: Some(source.tenant.clone()) });
    }
    Ok(tokens)
}

/// The digest of the token that a request carries.
pub(super) fn presented(headers: &HeaderMap) -> Option<[u8; 32]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| digest(token.trim()))
}

impl TokenSource {
    /// The error completes a sentence about the token.
    fn read(&self) -> std::result::Result<String, String> {
        if !(1..=128).contains(&self.tenant.len()) || self.tenant.contains(char::is_control) {
            return Err("needs a `tenant` of 1 to 128 bytes, with no control characters".into());
        }
        let text = match (&self.from_env, &self.from_file) {
            (Some(name), None) => env::var(name)
                .map_err(|_| "is missing; set the environment variable that `from-env` names")?,
            (None, Some(path)) => read_file(path)?,
            _ => return Err("needs exactly one of `from-env` and `from-file`".into()),
        };
        Ok(one_word(&text).ok_or("is empty, or not one word of ASCII")?.into())
    }
}

fn read_file(path: &Path) -> std::result::Result<String, String> {
    let mut text = String::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_TOKEN_BYTES + 1).read_to_string(&mut text));
    read.map(|_| text).map_err(|error| format!("cannot be read from {}: {error}", path.display()))
}

fn servers_own() -> Result<String> {
    let Some(given) = env::var_os(VARIABLE) else {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes)
            .map_err(|error| Stop::failed(format!("cannot make a token: {error}")))?;
        let token = hex::encode(bytes);
        let _ = writeln!(stderr(), "Bearer token: {token}");
        return Ok(token);
    };
    given.to_str().and_then(one_word).map(Into::into).ok_or_else(|| {
        Stop::usage(format!(
            "{VARIABLE} is empty, or not one word of ASCII; unset it to get a random token"
        ))
    })
}

fn one_word(text: &str) -> Option<&str> {
    let word = text.trim_start_matches('\u{feff}').trim();
    let fits = !word.is_empty() && text.len() as u64 <= MAX_TOKEN_BYTES;
    (fits && word.bytes().all(|byte| byte.is_ascii_graphic())).then_some(word)
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

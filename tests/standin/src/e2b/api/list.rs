//! Listing sandboxes, with filters and pages.

use base64::{Engine, prelude::BASE64_URL_SAFE};
use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;

use super::{TEMPLATE_ALIAS, TEMPLATE_ID, invalid, views};
use crate::{
    e2b::{Platform, Refusal, sandbox::Sandbox},
    server::{Answer, Call, lock},
};

const MAX_PAGE: usize = 100;

/// A sandbox's place in the order: when it started, then its id.
type Position = (DateTime<Utc>, String);

pub(super) fn list(platform: &Platform, call: &Call) -> Result<Answer, Refusal> {
    let limit = call.query("limit").map_or(Ok(MAX_PAGE), |limit| limit.parse()).map_err(invalid)?;
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(invalid("limit must be from 1 to 100"));
    }
    let ascending = match call.query("order").as_deref() {
        Some("asc") => true,
        Some("desc") | None => false,
        Some(_) => return Err(invalid("order must be asc or desc")),
    };
    let cursor = call.query("nextToken").filter(|token| !token.is_empty());
    let cursor = cursor
        .map(|token| decode_cursor(&token).ok_or_else(|| Refusal::new(400, "Invalid next token")));
    let (cursor, filter) = (cursor.transpose()?, Filter::parse(call)?);

    let mut found: Vec<_> = lock(&platform.sandboxes).values().cloned().collect();
    found.retain(|sandbox| filter.admits(sandbox));
    let total = found.len();
    found.sort_by_key(|sandbox| position(sandbox));
    if !ascending {
        found.reverse();
    }
    if let Some(cursor) = cursor {
        let wanted = if ascending { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less };
        found.retain(|sandbox| position(sandbox).cmp(&cursor) == wanted);
    }

    let page = found.iter().take(limit).map(|sandbox| views::listed(sandbox)).collect();
    let answer = Answer::json(200, &page).header("x-total-running", total.to_string());
    Ok(match found.get(limit - 1..) {
        Some([last, _, ..]) => answer.header("x-next-token", encode_cursor(last)),
        _ => answer,
    })
}

struct Filter {
    /// Every sandbox here is running and has the one template, so those filters take all or none.
    excludes_all: bool,
    started_after: Option<DateTime<Utc>>,
    metadata: Vec<(String, String)>,
}

impl Filter {
    fn parse(call: &Call) -> Result<Self, Refusal> {
        let states = call.query("state").unwrap_or_else(|| "running".into());
        if !states.split(',').all(|state| ["running", "paused"].contains(&state)) {
            return Err(invalid("state must be running or paused"));
        }
        let other_template = |name: String| ![TEMPLATE_ALIAS, TEMPLATE_ID].contains(&&*name);
        let started_after = call.query("startedAfter").map(|time| time.parse());
        Ok(Self {
            excludes_all: !states.contains("running")
                || call.query("template").is_some_and(other_template),
            started_after: started_after.transpose().map_err(invalid)?,
            metadata: parse_metadata(&call.query("metadata").unwrap_or_default())
                .ok_or_else(|| Refusal::new(400, "Error parsing metadata"))?,
        })
    }

    fn admits(&self, sandbox: &Sandbox) -> bool {
        let carries = |(key, value): &(_, _)| sandbox.settings.metadata.get(key) == Some(value);
        !self.excludes_all
            && self.started_after.is_none_or(|time| sandbox.started_at >= time)
            && self.metadata.iter().all(carries)
    }
}

/// The query has been decoded once. The whole is decoded again, and then each part.
fn parse_metadata(filter: &str) -> Option<Vec<(String, String)>> {
    if filter.is_empty() {
        return Some(Vec::new());
    }
    let pair = |pair: &str| match *pair.split('=').collect::<Vec<_>>() {
        [key, value] => Some((unescape(key)?, unescape(value)?)),
        _ => None,
    };
    unescape(filter)?.split('&').map(pair).collect()
}

/// As strict as Go: a `%` needs two hex digits.
fn unescape(text: &str) -> Option<String> {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
    let decoded = || percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    text.split('%').skip(1).all(is_escape).then(decoded)
}

fn position(sandbox: &Sandbox) -> Position {
    (sandbox.started_at, sandbox.id.clone())
}

fn encode_cursor(sandbox: &Sandbox) -> String {
    BASE64_URL_SAFE.encode(format!("{}__{}", sandbox.started_at.to_rfc3339(), sandbox.id))
}

fn decode_cursor(token: &str) -> Option<Position> {
    let text = String::from_utf8(BASE64_URL_SAFE.decode(token).ok()?).ok()?;
    let (time, id) = text.split_once("__")?;
    Some((time.parse().ok()?, id.into()))
}

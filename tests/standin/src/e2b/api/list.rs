//! Listing sandboxes.

use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;

use super::{invalid, page::Paging, views};
use crate::{
    e2b::{Platform, Refusal, sandbox::State},
    server::{Answer, Call},
};

pub(super) fn list(platform: &Platform, call: &Call) -> Result<Answer, Refusal> {
    let ascending = match call.query("order").as_deref() {
        Some("asc") => true,
        Some("desc") | None => false,
        Some(_) => return Err(invalid("order must be asc or desc")),
    };
    let (paging, filter) = (Paging::parse(call, ascending)?, Filter::parse(call)?);
    let mut found: Vec<_> = platform.all_sandboxes().iter().map(|it| it.state()).collect();
    found.retain(|state| filter.admits(state));
    let running = found.iter().filter(|state| !state.is_paused()).count();
    let items = found
        .iter()
        .map(|state| ((state.started_at, state.envd.sandbox_id.clone()), views::listed(state)));
    Ok(paging.answer(items).header("x-total-running", running.to_string()))
}

struct Filter {
    states: String,
    template: Option<String>,
    started_after: Option<DateTime<Utc>>,
    metadata: Vec<(String, String)>,
}

impl Filter {
    fn parse(call: &Call) -> Result<Self, Refusal> {
        let states = call.query("state").unwrap_or_else(|| "running,paused".into());
        if !states.split(',').all(|state| ["running", "paused"].contains(&state)) {
            return Err(invalid("state must be running or paused"));
        }
        Ok(Self {
            states,
            template: call.query("template"),
            started_after: call.parsed("startedAfter").map_err(invalid)?,
            metadata: parse_metadata(&call.query("metadata").unwrap_or_default())
                .ok_or_else(|| Refusal::new(400, "Error parsing metadata"))?,
        })
    }

    fn admits(&self, state: &State) -> bool {
        let carries = |(key, value): &(_, _)| state.settings.metadata.get(key) == Some(value);
        self.states.contains(views::state_name(state))
            && self.template.as_ref().is_none_or(|name| state.settings.template.answers_to(name))
            && self.started_after.is_none_or(|time| state.started_at >= time)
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

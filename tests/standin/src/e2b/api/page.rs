//! A list, a page at a time.

use base64::{Engine, prelude::BASE64_URL_SAFE};
use chrono::{DateTime, Utc};
use serde_json::Value;

use super::invalid;
use crate::{
    e2b::Refusal,
    server::{Answer, Call},
};

const MAX_PAGE: usize = 100;

/// An item's place in the order: its time, then its id.
type Position = (DateTime<Utc>, String);

pub(super) struct Paging {
    limit: usize,
    ascending: bool,
    cursor: Option<Position>,
}

impl Paging {
    pub(super) fn parse(call: &Call, ascending: bool) -> Result<Self, Refusal> {
        let limit = call.parsed("limit").map_err(invalid)?.unwrap_or(MAX_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(invalid("limit must be from 1 to 100"));
        }
        let token = call.query("nextToken").filter(|token| !token.is_empty());
        let cursor =
            token.map(|it| decode(&it).ok_or_else(|| Refusal::new(400, "Invalid next token")));
        Ok(Self { limit, ascending, cursor: cursor.transpose()? })
    }

    pub(super) fn answer(&self, items: impl Iterator<Item = (Position, Value)>) -> Answer {
        let order = |a: &Position, b: &Position| if self.ascending { a.cmp(b) } else { b.cmp(a) };
        let is_ahead = |at: &Position| self.cursor.iter().all(|cursor| order(at, cursor).is_gt());
        let mut items: Vec<_> = items.filter(|(at, _)| is_ahead(at)).collect();
        items.sort_by(|(a, _), (b, _)| order(a, b));

        let page = items.iter().take(self.limit).map(|(_, item)| item.clone()).collect();
        match items.get(self.limit - 1..) {
            Some([(last, _), _, ..]) => {
                Answer::json(200, &page).header("x-next-token", encode(last))
            }
            _ => Answer::json(200, &page),
        }
    }
}

fn encode((time, id): &Position) -> String {
    BASE64_URL_SAFE.encode(format!("{}__{id}", time.to_rfc3339()))
}

fn decode(token: &str) -> Option<Position> {
    let text = String::from_utf8(BASE64_URL_SAFE.decode(token).ok()?).ok()?;
    let (time, id) = text.split_once("__")?;
    Some((time.parse().ok()?, id.into()))
}

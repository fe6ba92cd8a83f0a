//! Finding sandboxes, a page at a time.

use std::time::UNIX_EPOCH;

use crate::{Failure, Labels, Result, SandboxInfo, SandboxState};

const MAX_PAGE: u32 = 100;
const TIME_DIGITS: usize = 20;

/// Which sandboxes to find. The default is the first page of all.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// They carry all of these.
    pub labels: Labels,
    /// They are in this state.
    pub state: Option<SandboxState>,
    /// The most on a page, from 1 to 100. Default: 100.
    pub limit: u32,
    /// The [`next`](Page::next) of the page before.
    pub cursor: Option<String>,
}

impl Default for Query {
    fn default() -> Self {
        Self { labels: Labels::new(), state: None, limit: MAX_PAGE, cursor: None }
    }
}

impl Query {
    /// Refuses a page size that is out of range.
    pub fn check(&self) -> Result<()> {
        if (1..=MAX_PAGE).contains(&self.limit) {
            return Ok(());
        }
        Err(Failure::invalid("search.limit", "the page size must be 1 to 100 sandboxes"))
    }

    /// Answers from a full list, oldest first. Sandboxes may come and go between pages.
    ///
    /// A cursor that no page can have given is invalid, with the code `search.cursor`.
    pub fn page(&self, mut sandboxes: Vec<SandboxInfo>) -> Result<Page> {
        self.check()?;
        if !self.cursor.as_deref().is_none_or(is_position) {
            let message = "the cursor is invalid; pass the previous page's cursor, or none for the first page";
            return Err(Failure::invalid("search.cursor", message));
        }
        sandboxes.retain(|info| {
            info.has_labels(&self.labels)
                && self.state.as_ref().is_none_or(|state| *state == info.state)
                && self.cursor.as_ref().is_none_or(|cursor| position(info) > *cursor)
        });
        sandboxes.sort_by_cached_key(position);
        let has_more = sandboxes.len() > self.limit as usize;
        sandboxes.truncate(self.limit as usize);
        let next = sandboxes.last().filter(|_| has_more).map(position);
        Ok(Page::new(sandboxes, next))
    }
}

fn position(info: &SandboxInfo) -> String {
    let created = info.created_at.duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{:0TIME_DIGITS$}-{}", created.as_micros(), info.id)
}

fn is_position(text: &str) -> bool {
    let is_time =
        |time: &str| time.len() == TIME_DIGITS && time.bytes().all(|b| b.is_ascii_digit());
    text.split_once('-').is_some_and(|(time, _)| is_time(time))
}

/// Some of the sandboxes that a [`Query`] matches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// Oldest first. There may be none, even before the last page.
    pub sandboxes: Vec<SandboxInfo>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

impl Page {
    /// Describes one.
    pub fn new(sandboxes: Vec<SandboxInfo>, next: Option<String>) -> Self {
        Self { sandboxes, next }
    }
}

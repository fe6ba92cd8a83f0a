//! Finding sandboxes by their labels and state.

use std::collections::BTreeMap;

use crate::{Failure, Sandbox, SandboxInfo, host::sandboxes};

impl Sandbox {
    /// A search of the sandboxes that [`open`](Self::open) would find. At first, it matches all.
    pub fn query() -> Query {
        Query::default()
    }
}

/// Which sandboxes to find, from [`Sandbox::query`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Query {
    labels: BTreeMap<String, String>,
    state: Option<String>,
    limit: Option<u32>,
    cursor: Option<String>,
}

impl Query {
    /// Only those with this label.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Only those in this state, such as `paused`.
    pub fn state(self, state: impl Into<String>) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    /// The most on a page, from 1 to 100. Default: 100.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Goes on from the [`next`](Page::next) of the page before.
    pub fn cursor(self, cursor: impl Into<String>) -> Self {
        Self { cursor: Some(cursor.into()), ..self }
    }

    /// The matches on all pages, oldest first.
    pub fn list(&self) -> Result<Vec<SandboxInfo>, Failure> {
        let Page { sandboxes: mut all, mut next } = self.search()?;
        while let Some(cursor) = next {
            let page = self.clone().cursor(cursor).search()?;
            all.extend(page.sandboxes);
            next = page.next;
        }
        Ok(all)
    }

    /// One page of matches.
    pub fn search(&self) -> Result<Page, Failure> {
        let query = sandboxes::Query::new();
        for (name, value) in &self.labels {
            query.set_label(name, value);
        }
        if let Some(state) = &self.state {
            query.set_state(state);
        }
        if let Some(limit) = self.limit {
            query.set_limit(limit);
        }
        if let Some(cursor) = &self.cursor {
            query.set_cursor(cursor);
        }
        let sandboxes::Page { sandboxes, next } = sandboxes::search(query)?;
        Ok(Page { sandboxes: sandboxes.iter().map(SandboxInfo::new).collect(), next })
    }
}

/// Some of the sandboxes that a [`Query`] matches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// Oldest first.
    pub sandboxes: Vec<SandboxInfo>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

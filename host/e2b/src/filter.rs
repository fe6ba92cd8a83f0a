//! Which sandboxes a listing returns.

use std::time::{SystemTime, UNIX_EPOCH};

use sandplug_sandbox::{Failure, Labels, Result, SandboxInfo, SandboxState};

use crate::{api::Parameters, http::escape};

/// The first second of the year 10,000, which RFC 3339 cannot write.
const END_OF_TIME: u64 = 253_402_300_800;

/// Which sandboxes to list. The default is all that run or rest, newest first.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    labels: Labels,
    states: Vec<SandboxState>,
    template: Option<String>,
    started_after: Option<SystemTime>,
    oldest_first: bool,
    page_size: Option<u8>,
}

impl Filter {
    /// Only those with this label, beside any other that was given.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Only those in this state, or in any other that was given.
    pub fn state(mut self, state: SandboxState) -> Self {
        self.states.push(state);
        self
    }

    /// Only those of this template.
    pub fn template(mut self, template: impl Into<String>) -> Self {
        self.template = Some(template.into());
        self
    }

    /// Only those that started after this time.
    pub fn started_after(mut self, time: SystemTime) -> Self {
        self.started_after = Some(time);
        self
    }

    /// The oldest first.
    pub fn oldest_first(mut self) -> Self {
        self.oldest_first = true;
        self
    }

    /// How many to fetch with each request, from 1 to 100. Default: 100.
    pub fn page_size(mut self, size: u8) -> Self {
        self.page_size = Some(size);
        self
    }

    pub(crate) fn labelled(labels: &Labels) -> Self {
        Self { labels: labels.clone(), ..Self::default() }
    }

    pub(crate) fn admits(&self, info: &SandboxInfo) -> bool {
        info.has_labels(&self.labels)
            && (self.states.is_empty() || self.states.contains(&info.state))
    }

    /// E2B's words for the states. None if it can't narrow the list by them.
    fn states(&self) -> Option<String> {
        let mut words = Vec::new();
        for state in &self.states {
            let word = match state {
                SandboxState::Running => "running",
                SandboxState::Paused | SandboxState::Stopped => "paused",
                _ => return None,
            };
            if !words.contains(&word) {
                words.push(word);
            }
        }
        (!words.is_empty()).then(|| words.join(","))
    }

    pub(crate) fn query(&self) -> Result<Parameters> {
        let in_range = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH).is_ok_and(|since| since.as_secs() < END_OF_TIME)
        };
        if !self.started_after.is_none_or(in_range) {
            return Err(Failure::invalid(
                "filter.invalid",
                "`started_after` must be a time between the years 1970 and 9999",
            ));
        }
        // The server decodes this value three times; the query's own encoding is the third.
        let pairs = self
            .labels
            .iter()
            .map(|(name, value)| [name, value].map(|text| escape(&escape(text))).join("="));
        let started_after =
            self.started_after.map(|time| humantime::format_rfc3339(time).to_string());
        let parameters = [
            ("metadata", (!self.labels.is_empty()).then(|| pairs.collect::<Vec<_>>().join("&"))),
            ("state", self.states()),
            ("template", self.template.clone()),
            ("startedAfter", started_after),
            ("order", self.oldest_first.then(|| "asc".into())),
            ("limit", self.page_size.map(|size| size.to_string())),
        ];
        Ok(parameters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

//! Finding a project's sandboxes.

use std::{collections::HashSet, future::ready, time::SystemTime};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sandplug_remote::collect;
use sandplug_sandbox::{Labels, Result, SandboxInfo, SandboxState};
use serde_json::json;

use crate::api::{Api, NO_SEARCH, ONLY_SEARCH, Record};

const TOO_MANY: &str = "sandbox.too-many";
const LOOKUPS_AT_ONCE: usize = 8;

/// Which sandboxes a [search](crate::Daytona::sandboxes) finds. The default is all that have not ended.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    labels: Labels,
    states: Vec<SandboxState>,
    regions: Vec<String>,
    name_prefix: Option<String>,
    created_since: Option<SystemTime>,
}

impl Filter {
    /// They carry this label, and any others that are given.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// They are in this state, or in another that is given.
    pub fn state(mut self, state: SandboxState) -> Self {
        self.states.push(state);
        self
    }

    /// They are in this region, or in another that is given.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.regions.push(region.into());
        self
    }

    /// Their names in Daytona start with this.
    pub fn name_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.name_prefix = Some(prefix.into());
        self
    }

    /// They were created at this time or later.
    pub fn created_since(mut self, time: SystemTime) -> Self {
        self.created_since = Some(time);
        self
    }

    fn query(&self) -> Vec<(&'static str, String)> {
        let states: Vec<_> = self.states.iter().map(SandboxState::as_str).collect();
        let since = self.created_since.map(chrono::DateTime::<chrono::Utc>::from);
        let mut query = vec![
            ("sort", "created_at".into()),
            ("order", "asc".into()),
            ("status", states.join(",")),
            ("region_ids", self.regions.join(",")),
            ("name_prefix", self.name_prefix.clone().unwrap_or_default()),
            ("created_start_at", since.map(|time| time.to_rfc3339()).unwrap_or_default()),
        ];
        query.retain(|(_, value)| !value.is_empty());
        query.extend((!self.labels.is_empty()).then(|| ("labels", json!(self.labels).to_string())));
        query
    }

    /// Filters again: the plain listing has no filters, and callers destroy what they find.
    fn admit(&self, record: Record) -> Option<SandboxInfo> {
        let is_named = self.name_prefix.as_ref().is_none_or(|it| record.name.starts_with(it));
        let info = (is_named && !record.has_ended()).then(|| record.into());
        info.filter(|info: &SandboxInfo| {
            info.has_labels(&self.labels)
                && (self.states.is_empty() || self.states.contains(&info.state))
                && self.created_since.is_none_or(|since| info.created_at >= since)
        })
    }

    fn over(
        self,
        records: impl Stream<Item = Result<Record>>,
    ) -> impl Stream<Item = Result<SandboxInfo>> {
        records.try_filter_map(move |record| ready(Ok(self.admit(record))))
    }
}

/// By the index, or by the plain listing where there is none.
pub(crate) fn search(api: &Api, filter: Filter) -> BoxStream<'static, Result<SandboxInfo>> {
    let (api, regions) = (api.clone(), filter.regions.clone());
    // Only the index knows which regions a group holds.
    let is_placed = move |it: &Record| ready(regions.is_empty() || regions.contains(&it.region_id));
    let records =
        api.items("/sandboxes/search", filter.query()).flat_map(move |found| match found {
            Err(failure) if failure.code() == NO_SEARCH => {
                api.items("/sandboxes", Vec::new()).try_filter(is_placed.clone()).boxed()
            }
            found => stream::iter([found]).boxed(),
        });
    filter.over(records).boxed()
}

/// The plain listing is up to date, and only the index is known to cover every region.
pub(crate) async fn current(api: &Api, labels: &Labels) -> Result<Vec<SandboxInfo>> {
    let filter = Filter { labels: labels.clone(), ..Filter::default() };
    let listed = filter.clone().over(api.items("/sandboxes", Vec::new()));
    let mut found = match collect(listed, TOO_MANY).await {
        Err(failure) if failure.code() == ONLY_SEARCH => Vec::new(),
        listed => listed?,
    };
    let indexed = filter.clone().over(api.items("/sandboxes/search", filter.query()));
    let mut elsewhere = match collect(indexed, TOO_MANY).await {
        Err(failure) if failure.code() == NO_SEARCH => Vec::new(),
        indexed => indexed?,
    };
    let mut seen: HashSet<_> = found.iter().map(|info| info.id.clone()).collect();
    elsewhere.retain(|info| seen.insert(info.id.clone()));

    let lookups = stream::iter(elsewhere).map(|info| async move { api.find(&info.id, &[]).await });
    let records = lookups.buffered(LOOKUPS_AT_ONCE).try_filter_map(|record| ready(Ok(record)));
    found.extend(collect(filter.over(records), TOO_MANY).await?);
    Ok(found)
}

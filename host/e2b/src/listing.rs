//! Listing an account's sandboxes.

use std::future::ready;

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sandplug_sandbox::{FailureKind, Page, Query, Result, SandboxInfo};

use crate::{
    Filter,
    api::{Api, wire::Record},
};

const ROUTE: &str = "/v2/sandboxes";
const LOOKUPS_AT_ONCE: usize = 8;

pub(crate) fn all(api: &Api, filter: Filter) -> BoxStream<'static, Result<SandboxInfo>> {
    match filter.query() {
        Ok(parameters) => describe(api.clone(), filter, api.items(ROUTE, parameters)).boxed(),
        Err(failure) => stream::iter([Err(failure)]).boxed(),
    }
}

pub(crate) async fn page(api: &Api, query: &Query) -> Result<Page> {
    query.check()?;
    let size = u8::try_from(query.limit).unwrap_or(u8::MAX);
    let filter = Filter::labelled(&query.labels).oldest_first().page_size(size);
    let filter = query.state.clone().into_iter().fold(filter, Filter::state);
    let (records, next) = api.page(ROUTE, &filter.query()?, query.cursor.as_deref()).await?;
    let sandboxes = describe(api.clone(), filter, stream::iter(records).map(Ok));
    Ok(Page::new(sandboxes.boxed().try_collect().await?, next))
}

/// Filters again: E2B has no `stopped` to filter by, and callers destroy what they find.
fn describe(
    api: Api,
    filter: Filter,
    records: impl Stream<Item = Result<Record>>,
) -> impl Stream<Item = Result<SandboxInfo>> {
    let completed = records.map_ok(move |record| complete(api.clone(), record));
    let completed = completed.try_buffered(LOOKUPS_AT_ONCE);
    completed.try_filter_map(move |info| ready(Ok(info.filter(|info| filter.admits(info)))))
}

/// A listing doesn't say how a sandbox rests. None if it has ended since.
async fn complete(api: Api, record: Record) -> Result<Option<SandboxInfo>> {
    if !record.rests() {
        return Ok(Some(record.into()));
    }
    match api.detail(&record.id).await {
        Ok(detail) => Ok(Some(detail.record.into())),
        Err(failure) if failure.kind() == FailureKind::NotFound => Ok(None),
        Err(failure) => Err(failure),
    }
}

//! Listings that come a page at a time.

use std::{collections::HashSet, hash::BuildHasher};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use sandplug_sandbox::{Failure, FailureKind, Result};

use crate::Platform;

/// A listing of more is taken to be endless.
const MAX_PAGES: usize = 10_000;
/// For a listing that is collected, and not streamed.
const MAX_COLLECTED: usize = 100_000;

impl Platform {
    /// Every item. `fetch` gets a page and the next one's cursor, when the stream reaches it.
    pub fn items<T, F>(self, fetch: impl Fn(Option<String>) -> F) -> impl Stream<Item = Result<T>>
    where
        F: Future<Output = Result<(Vec<T>, Option<String>)>>,
    {
        let start = Some((None, HashSet::<u64>::new()));
        let pages = stream::try_unfold(start, move |place| {
            let page = place.map(|(cursor, mut seen)| {
                let is_new = seen.insert(seen.hasher().hash_one(&cursor));
                (is_new && seen.len() <= MAX_PAGES).then(|| (fetch(cursor), seen))
            });
            async move {
                let Some(page) = page else { return Result::<_>::Ok(None) };
                let (page, seen) =
                    page.ok_or_else(|| self.malformed("pages that repeat or never end"))?;
                let (items, next) = page.await?;
                Ok(Some((stream::iter(items).map(Ok), next.map(|next| (Some(next), seen)))))
            }
        });
        pages.try_flatten()
    }
}

/// Collects a listing, or fails with `code` if it is too long to hold.
pub async fn collect<T>(
    items: impl Stream<Item = Result<T>>,
    code: &'static str,
) -> Result<Vec<T>> {
    let found: Vec<_> = items.take(MAX_COLLECTED + 1).try_collect().await?;
    if found.len() > MAX_COLLECTED {
        let message = "there are more than 100,000 results; narrow the search";
        return Err(Failure::new(FailureKind::Limit, code, message));
    }
    Ok(found)
}

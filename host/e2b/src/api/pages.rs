//! Listings that come a page at a time.

use std::{collections::HashSet, hash::BuildHasher};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::Method;
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::de::DeserializeOwned;

use super::Api;
use crate::http::malformed;

/// A listing of more is taken to be endless.
const MAX_PAGES: usize = 10_000;
/// For a listing that is collected, and not streamed.
const MAX_COLLECTED: usize = 100_000;

pub(crate) type Parameters = Vec<(&'static str, String)>;

impl Api {
    /// One page, and the cursor of the next.
    pub(crate) async fn page<T: DeserializeOwned>(
        &self,
        path: &str,
        parameters: &Parameters,
        cursor: Option<&str>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let request = self.request(Method::GET, path).query(parameters);
        let answer = self.send(request.query(&[("nextToken", cursor)])).await?;
        Ok((answer.json()?, answer.next_token))
    }

    /// Every item. Each page is fetched when the stream reaches it.
    pub(crate) fn items<T: DeserializeOwned>(
        &self,
        path: &'static str,
        parameters: Parameters,
    ) -> impl Stream<Item = Result<T>> + use<T> {
        let start = Pages { api: self.clone(), path, parameters, cursor: None, seen: [].into() };
        let pages = stream::try_unfold(Some(start), |pages| async {
            let Some(mut pages) = pages else { return Result::<_>::Ok(None) };
            let page = stream::iter(pages.fetch().await?).map(Ok);
            Ok(Some((page, pages.cursor.is_some().then_some(pages))))
        });
        pages.try_flatten()
    }
}

/// Collects a listing, or fails with `code` if it is too long to hold.
pub(crate) async fn collect<T>(
    items: impl Stream<Item = Result<T>>,
    code: &'static str,
) -> Result<Vec<T>> {
    let found: Vec<_> = items.take(MAX_COLLECTED + 1).try_collect().await?;
    if found.len() > MAX_COLLECTED {
        let message = "more than 100,000 match; narrow the search";
        return Err(Failure::new(FailureKind::Limit, code, message));
    }
    Ok(found)
}

struct Pages {
    api: Api,
    path: &'static str,
    parameters: Parameters,
    cursor: Option<String>,
    /// Hashes of the cursors so far.
    seen: HashSet<u64>,
}

impl Pages {
    async fn fetch<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        if !self.seen.insert(self.seen.hasher().hash_one(&self.cursor))
            || self.seen.len() > MAX_PAGES
        {
            return Err(malformed("pages that repeat or never end"));
        }
        let (items, next) =
            self.api.page(self.path, &self.parameters, self.cursor.as_deref()).await?;
        self.cursor = next;
        Ok(items)
    }
}

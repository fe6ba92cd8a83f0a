//! Listings that come a page at a time.

use futures::Stream;
use reqwest::Method;
use sandplug_sandbox::Result;
use serde::de::DeserializeOwned;

use super::Api;
use crate::http::E2B;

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
        path: &str,
        parameters: Parameters,
    ) -> impl Stream<Item = Result<T>> + use<T> {
        let (api, path) = (self.clone(), path.to_owned());
        E2B.items(move |cursor| {
            let (api, path, parameters) = (api.clone(), path.clone(), parameters.clone());
            async move { api.page(&path, &parameters, cursor.as_deref()).await }
        })
    }
}

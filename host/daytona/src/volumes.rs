//! A project's disk volumes.

use std::{future::ready, sync::Arc};

use futures::TryStreamExt;
use reqwest::Method;
use sandplug_remote::{collect, http::Replay, segment};
use sandplug_sandbox::{
    Failure, FailureKind, Files, Result, Stored, Volumes, async_trait, check_name, feature,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::api::Api;

const ROUTE: &str = "/volumes";

#[derive(Deserialize)]
struct Volume {
    id: String,
    name: String,
    status: String,
}

#[async_trait]
impl Volumes for Api {
    async fn create(&self, name: &str) -> Result<Stored> {
        check_name(name)?;
        let request = self.request(Method::POST, ROUTE).json(&json!({ "name": name }));
        match self.exchange(request, Replay::Unsafe).await {
            Ok(Volume { id, name, .. }) => Ok(Stored::new(id, name)),
            Err(error) if error.status() == Some(409) => {
                let message =
                    format!("there is already a volume `{name}`; use it, or choose another name");
                Err(Failure::new(FailureKind::Conflict, "volume.exists", message))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let found = self.listed(ROUTE, Vec::new()).try_filter_map(|Volume { id, name, status }| {
            let is_wanted = name.starts_with(prefix) && !matches!(&*status, "deleting" | "deleted");
            ready(Ok(is_wanted.then(|| Stored::new(id, name))))
        });
        collect(found, "volume.too-many").await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        // The route takes names too, which must not pass for an id.
        let Some(segment) = segment(id).filter(|id| id.starts_with("vol_")) else { return Ok(()) };
        let request = self.request(Method::DELETE, &format!("{ROUTE}/{segment}"));
        match self.call::<IgnoredAny>(request).await {
            Err(error) if error.status() == Some(409) => {
                let message =
                    format!("volume {id} is mounted; destroy the sandboxes that use it first");
                Err(Failure::new(FailureKind::Conflict, "volume.in-use", message))
            }
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn files(&self, _: &str) -> Result<Arc<dyn Files>> {
        Err(Failure::unsupported(feature::VOLUMES_FILES, "mount it in a sandbox"))
    }
}

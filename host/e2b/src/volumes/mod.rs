//! An account's volumes.

mod content;
mod files;

use std::sync::Arc;

use reqwest::Method;
use sandplug_sandbox::{
    Failure, FailureKind, Files, Result, Stored, Volumes, async_trait, check_name,
};
use serde::Deserialize;
use serde_json::json;

use self::{content::Content, files::VolumeFiles};
use crate::api::{Answer, Api, CONFLICT, INVALID, segment};

const ROUTE: &str = "/volumes";

#[derive(Deserialize)]
struct Volume {
    #[serde(rename = "volumeID")]
    id: String,
    name: String,
}

impl From<Volume> for Stored {
    fn from(Volume { id, name }: Volume) -> Self {
        Self::new(id, name)
    }
}

#[async_trait]
impl Volumes for Api {
    async fn create(&self, name: &str) -> Result<Stored> {
        check_name(name)?;
        let request = self.request(Method::POST, ROUTE).json(&json!({ "name": name }));
        let failure = match self.send_once(request).await {
            Ok(answer) => return Ok(answer.json::<Volume>()?.into()),
            Err(failure) => failure,
        };
        // A name that is in use gets the status of any bad request.
        if matches!(failure.code(), INVALID | CONFLICT)
            && self.list(name).await?.iter().any(|volume| volume.name == name)
        {
            let message =
                format!("there is already a volume `{name}`; use it, or choose another name");
            return Err(Failure::new(FailureKind::Conflict, "volume.exists", message));
        }
        Err(failure)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let all: Vec<Volume> = self.send(self.request(Method::GET, ROUTE)).await?.json()?;
        Ok(all.into_iter().filter(|it| it.name.starts_with(prefix)).map(Stored::from).collect())
    }

    async fn delete(&self, id: &str) -> Result<()> {
        self.on_volume(Method::DELETE, id).await.map(drop)
    }

    async fn files(&self, id: &str) -> Result<Arc<dyn Files>> {
        Ok(Arc::new(VolumeFiles::new(Content::open(self.clone(), id).await?)))
    }
}

impl Api {
    /// None if there is no such volume.
    async fn on_volume(&self, method: Method, id: &str) -> Result<Option<Answer>> {
        let Some(id) = segment(id) else { return Ok(None) };
        match self.find(self.request(method, &format!("{ROUTE}/{id}"))).await {
            // An id that is no UUID.
            Err(failure) if failure.code() == INVALID => Ok(None),
            answer => answer,
        }
    }
}

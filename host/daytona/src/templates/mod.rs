//! Templates, which are Daytona's named images.

mod context;
mod dockerfile;

use std::time::Duration;

use reqwest::Method;
use sandplug_remote::{
    collect,
    http::{Replay, reason},
};
use sandplug_sandbox::{
    Failure, FailureKind, Provider, Result, Templates, async_trait, check_name,
    templates::{Base, Journal, Log, Recipe, TemplateInfo, in_use},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{Daytona, account::member, api::Api, build_log, http::merged};

const HOLD: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Image {
    id: String,
    name: Option<String>,
    status: String,
    origin: Option<String>,
    #[serde(default)]
    platform: bool,
    error: Option<String>,
}

impl Image {
    /// A capture is a snapshot.
    fn is_template(&self) -> bool {
        !self.platform && self.origin.as_deref() != Some("capture")
    }
}

#[async_trait]
impl Templates for Api {
    async fn build(&self, name: &str, recipe: &Recipe, log: Log<'_>) -> Result<()> {
        check_name(name)?;
        recipe.check(|name| Daytona { api: self.clone() }.supports(name))?;
        recipe.require_open_network()?;
        let Base::Image(base, _) = &recipe.base else { return Ok(()) };
        let bundles = recipe.bundles().await?;
        let text = dockerfile::write(base, recipe, &bundles)?;
        let source = if bundles.is_empty() {
            json!({ "dockerfile": text })
        } else {
            context::upload(self, text, bundles).await?
        };

        let request =
            self.request(Method::POST, "/images").json(&merged(json!({ "name": name }), source));
        let image: Image = match self.exchange(request, Replay::Unsafe).await {
            Err(error) if error.status() == Some(409) => {
                let message = format!(
                    "Daytona already has an image `{name}`; delete it, or choose another name"
                );
                return Err(Failure::new(FailureKind::Conflict, "template.exists", message));
            }
            accepted => accepted?,
        };
        self.follow(&member("/images", &image.id)?, recipe, Journal::new(log)).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<TemplateInfo>> {
        let all: Vec<Image> =
            collect(self.listed("/images", Vec::new()), "template.too-many").await?;
        let infos = all
            .into_iter()
            .filter(Image::is_template)
            .filter_map(|it| Some(TemplateInfo::new(it.name?, it.status)));
        Ok(infos.filter(|info| info.name.starts_with(prefix)).collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let Ok(path) = check_name(name).and_then(|()| member("/images", name)) else {
            return Ok(());
        };
        let deleted = async {
            let image: Image = self.call(self.request(Method::GET, &path)).await?;
            if image.is_template() {
                let IgnoredAny =
                    self.call(self.request(Method::DELETE, &member("/images", &image.id)?)).await?;
            }
            Ok::<_, crate::http::Error>(())
        };
        match deleted.await {
            Err(error) if error.is_missing() => Ok(()),
            Err(error) if error.status() == Some(409) => Err(in_use(name)),
            deleted => Ok(deleted?),
        }
    }
}

impl Api {
    /// The image's record says how the build ended. Its log may be missing, or begin again.
    async fn follow(&self, image: &str, recipe: &Recipe, mut journal: Journal<'_>) -> Result<()> {
        let (mut cursor, mut step, mut has_ended) = (None, None, false);
        let record = loop {
            let is_silent =
                match build_log::read_of_image(self, image, cursor.as_deref(), HOLD).await {
                    Ok(part) => {
                        let text = String::from_utf8_lossy(&part.bytes);
                        journal.write(&text);
                        (cursor, step) = (part.cursor, dockerfile::last_step(&text).or(step));
                        part.outcome.is_some() || text.is_empty()
                    }
                    Err(failure) if failure.code().starts_with("build.") => cursor.take().is_none(),
                    Err(failure) => return Err(failure),
                };
            if !is_silent {
                continue;
            }
            let record: Image = self.call(self.request(Method::GET, image)).await?;
            match record.status.as_str() {
                "pending" | "building" => tokio::time::sleep(Duration::from_millis(200)).await,
                // Once more, for what was written since the log was read.
                _ if !has_ended => has_ended = true,
                _ => break record,
            }
        };
        if record.status == "ready" {
            return Ok(());
        }
        let place = step
            .filter(|step| *step < recipe.steps().len())
            .map(|step| format!("or after {}", recipe.name_of(step)));
        let cause = reason(0, record.error.as_deref().unwrap_or(&record.status), None);
        Err(journal.failure(place.as_deref().unwrap_or("its base image, or a copy step"), cause))
    }
}

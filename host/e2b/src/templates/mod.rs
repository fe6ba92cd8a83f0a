//! Building, listing and deleting templates.

mod context;
mod steps;

use std::time::Duration;

use reqwest::Method;
use sandplug_sandbox::{
    Provider, Result, Templates, async_trait, check_name,
    templates::{Base, Journal, Log, Recipe, TemplateInfo, in_use},
};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

pub use self::context::files_hash;
use crate::{
    E2b,
    account::part,
    api::{Api, CONFLICT, INVALID, collect},
    http::without_nulls,
};

const POLL_PAUSE: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
struct Requested {
    #[serde(rename = "templateID")]
    template: String,
    #[serde(rename = "buildID")]
    build: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    status: String,
    #[serde(default)]
    log_entries: Vec<BuildMessage>,
    reason: Option<BuildMessage>,
}

#[derive(Default, Deserialize)]
struct BuildMessage {
    message: String,
    step: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    names: Vec<String>,
    build_status: String,
}

#[async_trait]
impl Templates for Api {
    async fn build(&self, name: &str, recipe: &Recipe, log: Log<'_>) -> Result<()> {
        check_name(name)?;
        recipe.check(|name| E2b { api: self.clone() }.supports(name))?;
        recipe.require_open_network()?;
        let built = self.build_checked(name, recipe, Journal::new(log)).await;
        built.map_err(|failure| match &recipe.base {
            Base::Image(_, Some(login)) => failure.without(login.password.expose_secret()),
            _ => failure,
        })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<TemplateInfo>> {
        let all: Vec<Listed> =
            collect(self.items("/v2/templates", Vec::new()), "template.too-many").await?;
        let named =
            all.iter().flat_map(|listed| listed.names.iter().map(move |name| (name, listed)));
        let infos = named.map(|(name, it)| {
            TemplateInfo::new(name.rsplit('/').next().unwrap_or(name), &it.build_status)
        });
        Ok(infos.filter(|info| info.name.starts_with(prefix)).collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        // The route deletes snapshots too.
        if check_name(name).is_err() || name == "tags" || self.snapshot_named(name).await?.is_some()
        {
            return Ok(());
        }
        match self.find(self.request(Method::DELETE, &format!("/templates/{name}"))).await {
            Err(failure) if matches!(failure.code(), INVALID | CONFLICT) => Err(in_use(name)),
            deleted => deleted.map(drop),
        }
    }
}

impl Api {
    async fn build_checked(
        &self,
        name: &str,
        recipe: &Recipe,
        mut journal: Journal<'_>,
    ) -> Result<()> {
        let bundles = recipe.bundles().await?;
        let steps = steps::translate(recipe, &bundles);
        let body = json!({ "name": name, "cpuCount": recipe.size.cpus, "memoryMB": recipe.size.memory_mib });
        let request = self.keyed_post("/v3/templates")?.json(&without_nulls(body));
        let Requested { template, build } = self.send(request).await?.json()?;
        let template = format!("/templates/{}", part(&template)?);
        let build = format!("{template}/builds/{}", part(&build)?);

        let hashes = context::upload_all(self, &template, recipe, bundles).await?;
        let start = self.keyed_post(&format!("/v2{build}"))?;
        self.send(start.json(&steps::body(recipe, &steps, &hashes))).await?;

        let mut seen = 0;
        loop {
            let request = self.request(Method::GET, &format!("{build}/status"));
            let progress: Progress =
                self.send(request.query(&[("logsOffset", seen)])).await?.json()?;
            seen += progress.log_entries.len();
            for entry in &progress.log_entries {
                journal.write(&format!("{}\n", entry.message.trim_end()));
            }
            match progress.status.as_str() {
                // A page holds 100 entries, so the end may have more.
                _ if !progress.log_entries.is_empty() => {}
                "ready" => return Ok(()),
                "error" => {
                    let BuildMessage { message, step } = progress.reason.unwrap_or_default();
                    let place = steps::name_of(recipe, &steps, step.as_deref());
                    return Err(journal.failure(&place, format_args!("{message:.500}")));
                }
                _ => tokio::time::sleep(POLL_PAUSE).await,
            }
        }
    }
}

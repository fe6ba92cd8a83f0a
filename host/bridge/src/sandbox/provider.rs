//! What a language asks of its host's provider.

use std::{path::PathBuf, sync::Arc};

use sandplug::sandbox::{
    Failure, HostFolder, Labels, Network, Provider, Stored, templates::Recipe,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{create, describe};
use crate::{
    event::{Event, Outcome},
    request::Call,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Operation {
    CreateSandbox(Box<create::Settings>),
    OpenSandbox {
        id: String,
        keep_alive: Option<bool>,
        lifetime_ms: Option<u64>,
    },
    /// Gives null if there is none.
    FindSandbox {
        key: String,
        keep_alive: Option<bool>,
        lifetime_ms: Option<u64>,
    },
    ListSandboxes {
        labels: Option<Labels>,
    },
    ListSnapshots {
        prefix: Option<String>,
    },
    DeleteSnapshot {
        id: String,
    },
    /// Its log comes as `output` events for `stdout`, which need no answer.
    BuildTemplate {
        name: String,
        dockerfile: String,
        context: Option<PathBuf>,
        allow: Option<Vec<String>>,
    },
    DeleteTemplate {
        name: String,
    },
}

pub(crate) async fn perform(
    provider: &Arc<dyn Provider>,
    operation: Operation,
    call: &Call<'_>,
) -> Outcome {
    // A create that is cancelled in flight is finished and destroyed.
    let must_finish = matches!(operation, Operation::CreateSandbox(_));
    let performing = Box::pin(dispatch(provider, operation, call));
    if must_finish { performing.await } else { call.until_cancelled(performing).await }
}

async fn dispatch(provider: &Arc<dyn Provider>, operation: Operation, call: &Call<'_>) -> Outcome {
    Ok(match operation {
        Operation::CreateSandbox(settings) => create::create(provider, *settings, call).await?,
        Operation::OpenSandbox { id, keep_alive, lifetime_ms } => {
            create::open(provider, &id, keep_alive == Some(true), lifetime_ms).await?
        }
        Operation::FindSandbox { key, keep_alive, lifetime_ms } => {
            match create::with_key(&**provider, &key).await? {
                Some(info) => {
                    create::open(provider, &info.id, keep_alive == Some(true), lifetime_ms).await?
                }
                None => ().into(),
            }
        }
        Operation::ListSandboxes { labels } => provider
            .list(&labels.unwrap_or_default())
            .await?
            .iter()
            .map(describe)
            .collect::<Value>()
            .into(),
        Operation::ListSnapshots { prefix } => {
            let all = provider.snapshots()?.list(&prefix.unwrap_or_default()).await?;
            all.iter().map(describe_snapshot).collect::<Value>().into()
        }
        Operation::DeleteSnapshot { id } => provider.snapshots()?.delete(&id).await?.into(),
        Operation::BuildTemplate { name, dockerfile, context, allow } => {
            let mut recipe = Recipe::from_dockerfile(&dockerfile)?;
            recipe.network = Network::parse(&allow.unwrap_or_default(), &[])?;
            recipe.context = context.map(|folder| open_folder(&folder, 0)).transpose()?;
            let log = |text: &str| (call.listener)(Event::output("stdout", text.to_owned(), None));
            provider.templates()?.build(&name, &recipe, &log).await?.into()
        }
        Operation::DeleteTemplate { name } => provider.templates()?.delete(&name).await?.into(),
    })
}

pub(super) fn open_folder(path: &std::path::Path, max_written: u64) -> Result<HostFolder, Failure> {
    HostFolder::open(path, max_written).map_err(|error| Failure::file(path.display(), &error))
}

pub(super) fn describe_snapshot(stored: &Stored) -> Value {
    json!({ "id": stored.id, "name": stored.name })
}

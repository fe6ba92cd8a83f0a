//! `sandplug sandbox gc`.

use std::sync::Arc;

use sandplug::{Host, sandbox::Provider};
use serde_json::json;

use crate::{
    exit::{Result, Stop, both},
    print,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Show what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,

    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

/// One failure does not spare the others.
pub(super) async fn gc(provider: Arc<dyn Provider>, Args { dry_run, json }: Args) -> Result {
    let host = Host::builder().shared_provider(provider).build()?;
    let (mut report, mut outcome) = (Vec::new(), Ok(()));
    for orphan in host.orphans().await? {
        let (kind, id) = (orphan.kind.as_str(), &orphan.id);
        let error = if dry_run { None } else { host.remove_orphan(&orphan).await.err() };
        if let Some(error) = &error {
            outcome =
                both(outcome, Err(Stop::failed(format!("cannot remove {kind} {id}: {error}"))));
        } else if !json {
            let verb = if dry_run { "would remove" } else { "removed" };
            print::text(&format!("{verb} {kind} {id}\n")).await?;
        }
        let (removed, error) = (!dry_run && error.is_none(), error.map(|error| error.to_string()));
        report.push(json!({ "kind": kind, "id": id, "removed": removed, "error": error }));
    }
    if json {
        outcome = both(outcome, print::json(&report).await);
    } else if report.is_empty() {
        print::text("nothing to remove\n").await?;
    }
    outcome
}

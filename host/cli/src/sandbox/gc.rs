//! `sandplug sandbox gc`.

use std::{
    io::{Write, stderr},
    sync::Arc,
};

use sandplug::{Host, Orphan, OrphanKind, sandbox::Provider};
use serde_json::json;

use crate::{
    exit::{Result, Stop, both},
    print,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// List the resources that would be removed, and keep them
    #[arg(long)]
    dry_run: bool,

    /// Also remove kept resources that may belong to a lost state store
    #[arg(long)]
    unrecorded: bool,

    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

/// One failure does not spare the others.
pub(super) async fn gc(provider: Arc<dyn Provider>, args: Args) -> Result {
    let Args { dry_run, unrecorded, json } = args;
    let host = Host::builder().shared_provider(provider).build()?;
    let (mut report, mut outcome) = (Vec::new(), Ok(()));
    let (mut orphans, mut spared) = (host.orphans().await?, host.unrecorded_orphans().await?);
    if unrecorded {
        orphans.append(&mut spared);
        orphans.sort_by_key(|orphan| orphan.kind != OrphanKind::Sandbox);
    }
    warn_of(&spared);
    for orphan in orphans {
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

fn warn_of(spared: &[Orphan]) {
    for Orphan { kind, id, .. } in spared {
        let _ = writeln!(stderr(), "spared {} {}", kind.as_str(), print::escape_controls(id));
    }
    if !spared.is_empty() {
        let advice = "these are left alone because they belong to a different state store: \
            `state.sqlite` was removed, emptied or replaced. To keep them, restore that file or \
            use their keys again. To remove them, add `--unrecorded`";
        let _ = writeln!(stderr(), "warning: {advice}");
    }
}

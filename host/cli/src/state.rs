//! `sandplug state`.

use std::{env, path::PathBuf};

use sandplug::{Host, SqliteStore, sandbox::Home};

use crate::{
    exit::{Result, Stop},
    print,
};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Copy an SQLite store into the database at `SANDPLUG_STATE_URL`, overwriting nothing
    Copy {
        /// The store's file [default: the one in `SANDPLUG_HOME`]
        file: Option<PathBuf>,
    },
}

pub(crate) async fn state(Action::Copy { file }: Action) -> Result {
    if env::var_os("SANDPLUG_STATE_URL").is_none_or(|url| url.is_empty()) {
        return Err(Stop::usage("set SANDPLUG_STATE_URL to the database to copy into"));
    }
    let source = match file {
        Some(file) => SqliteStore::at(file),
        None => SqliteStore::in_home(&Home::from_env()?),
    };
    let outcome = Host::builder().build()?.copy_state_from(&source).await?;
    let (copied, unchanged) = (outcome.copied, outcome.unchanged);
    print::text(&format!("copied {copied} entries; {unchanged} were there already\n")).await?;
    if outcome.conflicts.is_empty() {
        return Ok(());
    }
    let conflicts = outcome.conflicts.iter().map(|(space, key)| format!("\n  {key} in {space}"));
    Err(Stop::failed(format!(
        "these entries were not copied, because the database already has other values for them; \
         the SQLite store is unchanged:{}",
        conflicts.collect::<String>()
    )))
}

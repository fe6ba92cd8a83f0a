//! `sandplug replay`.

use std::{
    io::{Write, stderr},
    path::PathBuf,
};

use sandplug::{
    HostBuilder, MemoryStore,
    recording::{Reader, Replay, ReplayError},
};
use sandplug_build::Project;

use crate::{
    author, compiler,
    exit::{Result, Stop},
    print::{self, escape_controls},
    run::{Answer, Console},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What `--record` wrote
    file: PathBuf,

    /// A WebAssembly component, its `oci://` reference, or a project's folder to build
    plugin: PathBuf,

    /// Show no progress, logs or output from the plugin
    #[arg(long, short)]
    quiet: bool,
}

pub(crate) async fn replay(Args { file, plugin, quiet }: Args) -> Result {
    // Compiling is the slow part, so a wrong file is reported first. A pipe can be read only once.
    if file.is_file() || !file.exists() {
        Reader::open(&file)?;
    }
    let plugin = if plugin.is_dir() {
        author::build_and_load(&Project::open(&plugin)?, host).await?
    } else {
        host().build()?.load(&plugin).await?
    };
    let console = Console::start();
    let mut replay = plugin.replay(&file, console.listener_for(move |_| !quiet)).await?;
    let outcome = print_results(&mut replay, &console).await;
    show_notes(&replay);
    outcome
}

/// A host that leaves the user's state store alone. A replay never calls its provider.
pub(crate) fn host() -> HostBuilder {
    compiler::host().state_store(MemoryStore::default())
}

async fn print_results(replay: &mut Replay, console: &Console) -> Result {
    loop {
        let call = replay.next_call().await;
        console.flush().await;
        let Some(call) = call? else { return Ok(()) };
        print::json_line(&call.outcome.map_or_else(Answer::Error, Answer::Ok)).await?;
    }
}

pub(crate) fn show_notes(replay: &Replay) {
    for note in replay.notes() {
        let _ = writeln!(stderr(), "note: {}", escape_controls(&note));
    }
}

impl From<ReplayError> for Stop {
    fn from(error: ReplayError) -> Self {
        match error {
            ReplayError::Unusable(message) => Self::usage(message),
            _ => Self::failed(error.to_string()),
        }
    }
}

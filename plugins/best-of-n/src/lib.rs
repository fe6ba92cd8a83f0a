//! Runs many candidates, each in its own copy of one prepared sandbox.

mod copies;
mod pool;
mod verdict;

use std::{
    num::{NonZeroU16, NonZeroU32},
    time::Duration,
};

use model_tools::{ResultSize, fitting_items};
use sandplug_guest::{Failure, Level, Result, json, log, plugin, tool};

use crate::{
    copies::{Preparation, Texts},
    pool::Pool,
    verdict::{Verdict, verdicts},
};

plugin! {
    tools: [run],
    capabilities: [Sandboxes, Processes, FilesWrite, FoldersRead, Snapshots],
    settings: model_tools::Settings,
}

const MAX_CANDIDATES: usize = 256;
/// What a verdict takes with no output in it.
const VERDICT_BYTES: usize = 128;
const DEFAULT_PARALLEL: u16 = 8;
const DEFAULT_TIMEOUT_MS: u32 = 60_000;

#[json]
#[serde(deny_unknown_fields)]
struct Candidate {
    /// Text files to create or replace in its copy, by path.
    #[serde(default)]
    files: Texts,
    /// A bash command. The candidate passes if it exits with 0.
    command: String,
}

#[json]
struct Verdicts {
    /// One for each candidate, in their order.
    results: Vec<Verdict>,
    /// Present if files of `folder` were left out because git ignores them: the first of their paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored: Vec<String>,
}

/// Prepares a sandbox once, then tries each candidate in a copy of its files, several at a time.
///
/// Paths and commands start in `/home/user/work`. Candidates cannot see each other, and nothing
/// is kept afterwards. One that could not be tried is a `fault`, which says nothing of its worth.
#[tool(read_only, needs(Processes, Snapshots))]
#[allow(clippy::too_many_arguments, reason = "they are the tool's input")]
fn run(
    /// From 1 to 256 of them.
    candidates: Vec<Candidate>,
    /// A granted host folder to copy in first, by its name, such as `repo`.
    folder: Option<String>,
    /// What not to copy of it, as `.gitignore` patterns, such as `target/`.
    #[serde(default)]
    exclude: Vec<String>,
    /// Also copies what git ignores, which may hold secrets, as `.env` does. Default: false.
    include_ignored: Option<bool>,
    /// Text files that every candidate gets, by path.
    #[serde(default)]
    files: Texts,
    /// A bash command that then runs once, and must succeed. Its processes are not copied.
    setup: Option<String>,
    /// The most candidates at a time. Default: 8.
    parallel: Option<NonZeroU16>,
    /// Ends a candidate's command after this many milliseconds. Default: 60,000.
    timeout_ms: Option<NonZeroU32>,
) -> Result<Verdicts> {
    if !(1..=MAX_CANDIDATES).contains(&candidates.len()) {
        let message = format!("give from 1 to {MAX_CANDIDATES} candidates");
        return Err(Failure::invalid("tool.input", message).into());
    }
    let size = ResultSize::as_set()?;
    let Some(spare) = size.bytes().checked_sub(candidates.len() * VERDICT_BYTES) else {
        let message = format!(
            "too many candidates: `result-size` has room for {} candidates",
            size.bytes() / VERDICT_BYTES
        );
        return Err(Failure::invalid("tool.input", message).into());
    };
    let include_ignored = include_ignored.unwrap_or_default();
    if folder.is_none() && (include_ignored || !exclude.is_empty()) {
        let message = "`exclude` and `include_ignored` need a `folder`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    let parallel = parallel.map_or(DEFAULT_PARALLEL, NonZeroU16::get).into();
    let timeout = timeout_ms.map_or(DEFAULT_TIMEOUT_MS, NonZeroU32::get);
    let pool = Pool::new(&candidates, parallel, Duration::from_millis(timeout.into()));

    // A cancelled call cannot clear everything away, so the next one does.
    copies::clear()?;
    let saved = Preparation { folder, exclude, include_ignored, files, setup }.save();
    let tried = saved.and_then(|ignored| Ok((pool.run()?, fitting_items(&ignored, spare / 4))));
    if let Err(failure) = copies::clear() {
        log(Level::Warn, format!("the next call, or the host, will clean up: {failure}"));
    }
    let (attempts, ignored) = size.bound_failure(tried)?;
    Ok(size.fill(|room| Verdicts { results: verdicts(&attempts, room), ignored: ignored.clone() }))
}

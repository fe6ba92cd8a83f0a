//! Runs a project's tests on a copy of it in a sandbox.

use std::{num::NonZeroU32, time::Duration};

use model_tools::{Outcome, ResultSize, fitting_items};
use sandplug_guest::{
    Context, CopiedRepository, CopyOptions, Folder, Result, Sandbox, json, plugin, progress, tool,
};

plugin! {
    tools: [check],
    capabilities: [Sandboxes, Processes, FilesWrite, FolderRead("repo")],
    settings: model_tools::Settings,
}

const COPY: &str = "/home/user/repo";

#[json]
struct Verdict {
    /// Whether the command exited with 0.
    passed: bool,
    #[serde(flatten)]
    outcome: Outcome,
    /// Present if files were left out because git ignores them: the first of their paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored: Vec<String>,
}

/// Copies the repository into a fresh sandbox and runs a command there, such as its tests.
///
/// A command that fails is a result, with `passed` false. The repository itself never
/// changes, and nothing is kept from one check to the next.
#[tool(read_only, needs(Processes, FolderRead("repo")))]
fn check(
    /// A bash command, run at the root of the copy, such as `python3 -m unittest`.
    command: String,
    /// Kills the command and its children after this many milliseconds.
    timeout_ms: Option<NonZeroU32>,
    /// What not to copy, as `.gitignore` patterns, such as `target/`. Default: nothing.
    #[serde(default)]
    exclude: Vec<String>,
    /// Also copies what git ignores, which may hold secrets, as `.env` does. Default: false.
    include_ignored: Option<bool>,
) -> Result<Verdict> {
    let (repo, size) = (Folder::open("repo")?, ResultSize::as_set()?);
    let timeout = timeout_ms.map(|millis| Duration::from_millis(millis.get().into()));
    progress("Creating a sandbox");
    let (finished, ignored) = Sandbox::options().with_sandbox(|sandbox| {
        progress("Copying the repository");
        let options = CopyOptions::new().exclude(exclude);
        let include_ignored = include_ignored.unwrap_or_default();
        let CopiedRepository { copied, ignored } = repo
            .copy_repository_to_sandbox(".", &sandbox.files(), COPY, &options, include_ignored)
            .context("cannot copy the repository")?;
        progress(format!("Running the command (files: {}, bytes: {})", copied.files, copied.bytes));
        let mut command = model_tools::shell(sandbox, command);
        let finished =
            model_tools::run_live(command.current_dir(COPY).timeout(timeout), size.bytes());
        Ok((finished?, fitting_items(&ignored, size.bytes() / 4)))
    })?;
    let passed = finished.status.success();
    Ok(size.fill(|room| Verdict {
        passed,
        outcome: finished.outcome(room),
        ignored: ignored.clone(),
    }))
}

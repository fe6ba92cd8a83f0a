//! Runs a project's tests on a copy of it in a sandbox.

use std::{num::NonZeroU32, time::Duration};

use sandplug_guest::{
    Context, CopiedRepository, CopyOptions, Folder, Result, Sandbox, json, plugin, progress, tool,
};

plugin! {
    tools: [check],
    capabilities: [Sandboxes, Processes, FilesWrite, FolderRead("repo")],
}

const COPY: &str = "/home/user/repo";
const KEPT_BYTES: usize = 1 << 20;

#[json]
struct Verdict {
    /// Whether the command exited with 0.
    passed: bool,
    /// Null if the command was killed.
    exit_code: Option<i32>,
    /// Whether `timeout_ms` killed it.
    timed_out: bool,
    /// The last MiB of its standard output.
    stdout: String,
    /// The last MiB of its standard error.
    stderr: String,
    /// How much earlier output is left out.
    dropped_bytes: u64,
    /// Present if the connection to the sandbox broke, so that output may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
    /// Present if files were left out because git ignores them: the first 100 paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored: Vec<String>,
}

/// Copies the repository into a fresh sandbox and runs a command there, such as its tests.
///
/// A command that fails is a result, with `passed` false. The repository itself never
/// changes, and nothing is kept from one check to the next.
#[tool]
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
    let repo = Folder::open("repo")?;
    let timeout = timeout_ms.map(|millis| Duration::from_millis(millis.get().into()));
    progress("Creating a sandbox");
    let (output, ignored) = Sandbox::options().with_sandbox(|sandbox| {
        progress("Copying the repository");
        let options = CopyOptions::new().exclude(exclude);
        let include_ignored = include_ignored.unwrap_or_default();
        let CopiedRepository { copied, ignored } = repo
            .copy_repository_to_sandbox(".", &sandbox.files(), COPY, &options, include_ignored)
            .context("cannot copy the repository")?;
        progress(format!("Running the command (files: {}, bytes: {})", copied.files, copied.bytes));
        let output =
            sandbox.shell(command).current_dir(COPY).timeout(timeout).output_live(KEPT_BYTES)?;
        Ok((output, ignored))
    })?;
    Ok(Verdict {
        passed: output.status.success(),
        exit_code: output.status.code,
        timed_out: output.status.timed_out,
        stdout: output.stdout_text(),
        stderr: output.stderr_text(),
        dropped_bytes: output.dropped_bytes,
        interrupted: output.interrupted,
        ignored,
    })
}

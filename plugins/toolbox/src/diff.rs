//! Showing a repository's changes.

use std::io::Read;

use model_tools::{ResultSize, fitting_start};
use sandplug_guest::{Command, Result, git::Git, json, tool};

use crate::{
    git::{Repository, borrowed},
    workspace::{self, Key},
};

const TEXT_DIFF: &str = "--literal-pathspecs diff --no-color --no-ext-diff --no-textconv";

#[json]
pub(crate) struct Diff {
    patch: String,
    /// Whether its end was cut. Ask for fewer `files`.
    truncated: bool,
}

/// Returns the changes to tracked files, as a patch.
#[tool(read_only, open_world = false, needs(Processes))]
pub(crate) fn git_diff(
    path: Repository,
    /// Or else unstaged.
    staged: Option<bool>,
    /// A revision or range to compare with.
    #[schemars(length(min = 1))]
    base: Option<String>,
    /// Only these.
    #[serde(default)]
    files: Vec<String>,
    /// Includes binary files, which are otherwise only named.
    binary: Option<bool>,
    workspace: Option<Key>,
) -> Result<Diff> {
    let (staged, binary) = (staged.unwrap_or_default(), binary.unwrap_or_default());
    let (diff, size) = (if staged { Git::diff_staged } else { Git::diff }, ResultSize::as_set()?);
    let bytes = workspace::with(workspace, |sandbox| {
        match diff(&sandbox.git(&path.0), base.as_deref(), &borrowed(&files)) {
            // One large binary file is enough for that. The arguments have been checked by now.
            Err(failure) if failure.code() == "git.too-large" && !binary => {
                let mut git = sandbox.command("git");
                git.args(TEXT_DIFF.split(' ')).args(staged.then_some("--cached")).args(base);
                start_of_output(git.arg("--").args(files).current_dir(path.0), size.bytes())
            }
            outcome => Ok(outcome?),
        }
    })?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if !binary {
        text = without_binary_content(&text);
    }
    Ok(size.fill(|room| {
        let (shown, rest) = text.split_at(fitting_start(text.as_bytes(), room));
        Diff { patch: shown.into(), truncated: !rest.is_empty() }
    }))
}

fn start_of_output(command: &Command, max_bytes: usize) -> Result<Vec<u8>> {
    let (mut process, mut bytes) = (command.spawn()?, Vec::new());
    (&mut process).take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(process.kill().map(|()| bytes)?)
}

/// Puts the line that git has for a binary file in place of its content.
fn without_binary_content(patch: &str) -> String {
    let (mut text, mut names, mut is_binary) = (String::new(), "", false);
    // Each line of a file's own text has a mark in front, so it is neither of these.
    for line in patch.split_inclusive('\n') {
        if let Some(rest) = line.strip_prefix("diff --git ") {
            (names, is_binary) = (rest.trim_end(), false);
        }
        if line == "GIT binary patch\n" {
            is_binary = true;
            text.extend(["Binary files ", &names.replacen(" b/", " and b/", 1), " differ\n"]);
        } else if !is_binary {
            text.push_str(line);
        }
    }
    text
}

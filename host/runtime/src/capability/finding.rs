//! `files`: finding and replacing.
//!
//! A search enters no link under its folder, so only the way to the folder needs the gate's check.

use sandplug_sandbox::{Result, SandboxPath, TextMatch, check_pattern};

use super::{check_answer, check_transfer, wit::files as wit};
use crate::gate::{FileAction, Filesystem, Gate};

const MAX_MATCHES: usize = 1000;

pub(super) async fn text(
    gate: &Gate,
    filesystem: &Filesystem,
    folder: &str,
    text: &str,
    max_matches: u32,
) -> Result<Vec<wit::TextMatch>> {
    let (folder, most) = (filesystem.path(folder)?, MAX_MATCHES.min(max_matches as usize));
    check_pattern(text)?;
    let files =
        gate.files().admit(filesystem, &[FileAction::read("files.find-text", &folder)]).await?;
    let matches = gate.wait(files.find_text(&folder, text, most)).await?;
    Ok(matches.into_iter().take(most).map(Into::into).collect())
}

pub(super) async fn names(
    gate: &Gate,
    filesystem: &Filesystem,
    folder: &str,
    pattern: &str,
) -> Result<Vec<String>> {
    let folder = filesystem.path(folder)?;
    check_pattern(pattern)?;
    let files =
        gate.files().admit(filesystem, &[FileAction::read("files.find-names", &folder)]).await?;
    let paths = gate.wait(files.find_names(&folder, pattern)).await?;
    check_answer(paths.iter().map(|path| path.as_str().len()).sum())?;
    Ok(paths.iter().map(ToString::to_string).collect())
}

pub(super) async fn replace(
    gate: &Gate,
    filesystem: &Filesystem,
    paths: &[SandboxPath],
    old: &str,
    new: &str,
) -> Result<Vec<Result<()>>> {
    check_pattern(old)?;
    check_transfer(new.len())?;
    // Without the read, whether a file changes would tell what it holds.
    let both =
        |path| [FileAction::read("files.read", path), FileAction::write("files.replace", path)];
    let actions: Vec<_> = paths.iter().flat_map(both).collect();
    if actions.is_empty() {
        return Ok(Vec::new());
    }
    let files = gate.files().admit(filesystem, &actions).await?;
    let _turn = gate.files().take_turn(filesystem).await?;
    gate.wait(files.replace_text(paths, old, new)).await
}

impl From<TextMatch> for wit::TextMatch {
    fn from(TextMatch { path, line, content, .. }: TextMatch) -> Self {
        Self { path: path.to_string(), line, content }
    }
}

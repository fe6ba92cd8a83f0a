//! Replacing text in a file.

use sandplug_guest::{Failure, Result, json, tool};

use crate::{
    files::{read_text, too_large},
    workspace::{self, Key},
};

/// An edit holds several copies of the file in memory.
const MAX_EDIT_MIB: u32 = 16;

#[json]
pub(crate) struct Edited {
    /// How many places changed.
    replacements: usize,
}

/// Replaces exact text in a file in the sandbox.
///
/// `old_text` must occur exactly once, or nothing changes: include enough of the lines around
/// it. Write line breaks as `\n`; a file with CRLF line endings matches, and keeps them.
#[tool]
pub(crate) fn edit(
    /// The file: absolute, or relative to `/home/user`.
    path: String,
    /// The text to find, with its exact indentation. Not a pattern.
    old_text: String,
    /// What takes its place. Empty deletes it.
    new_text: String,
    /// Replaces every occurrence. Default: false.
    replace_all: Option<bool>,
    workspace: Option<Key>,
) -> Result<Edited> {
    let (old, new) = (to_lf(&old_text), to_lf(&new_text));
    if old.is_empty() {
        let message = "`old_text` is empty; to create or replace a file, use `write_file`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    workspace::alone(workspace, |sandbox| {
        let files = sandbox.files();
        let content = read_text(&files, &path, MAX_EDIT_MIB)?;
        let starts = find(&to_lf(&content), &old, replace_all.unwrap_or_default(), &path)?;
        files.write(&path, replace(&content, &starts, old.len(), &new)?)?;
        Ok(Edited { replacements: starts.len() })
    })
}

fn to_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Where `old` starts in `content`.
fn find(content: &str, old: &str, all: bool, path: &str) -> Result<Vec<usize>, Failure> {
    let (Some(first), Some(last)) = (content.find(old), content.rfind(old)) else {
        let message =
            format!("`old_text` is not in {path}; read the file, and copy the text exactly");
        return Err(Failure::invalid("edit.no-match", message));
    };
    // Comparing the two ends also catches occurrences that overlap.
    if first != last && !all {
        let line = |offset| content.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let message = format!(
            "`old_text` is in {path} more than once, first at line {} and last at line {}; \
             include more of the text around it, or set `replace_all`",
            line(first),
            line(last),
        );
        return Err(Failure::invalid("edit.ambiguous", message));
    }
    Ok(content.match_indices(old).map(|(start, _)| start).collect())
}

/// Puts `new` in place of `length` bytes at each of `starts`, which count a CRLF as one byte.
///
/// Every other byte stays as it is, even where line endings are mixed.
fn replace(content: &str, starts: &[usize], length: usize, new: &str) -> Result<String, Failure> {
    let crlfs: Vec<_> =
        content.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
    let in_content = |offset: usize| offset + crlfs.partition_point(|&crlf| crlf < offset);
    let mostly_crlf = crlfs.len() * 2 > content.matches('\n').count();
    let new = new.replace('\n', if mostly_crlf { "\r\n" } else { "\n" });

    let added = starts.len().saturating_mul(new.len().saturating_sub(length));
    if added.saturating_add(content.len()) > (MAX_EDIT_MIB << 20) as usize {
        return Err(too_large("the edited file", MAX_EDIT_MIB));
    }
    let mut edited = String::new();
    let mut copied = 0;
    for &start in starts {
        edited.extend([&content[copied..in_content(start)], &new]);
        copied = in_content(start + length);
    }
    Ok(edited + &content[copied..])
}

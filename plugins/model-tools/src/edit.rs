//! Replacing text in a file.

use sandplug_guest::{Failure, Files};

use crate::read::{as_text, read_bytes, too_large};

/// An edit holds several copies of the file in memory.
const MAX_EDIT_MIB: u32 = 16;

/// Replaces `old`, which must occur exactly once unless `all`. Returns how many places changed.
///
/// LF and CRLF match each other, and new lines get the ending that most of the file has.
pub fn edit(files: &Files, path: &str, old: &str, new: &str, all: bool) -> Result<usize, Failure> {
    let (old, new) = (to_lf(old), to_lf(new));
    if old.is_empty() {
        let message = "`old_text` is empty; to create or replace a file, use `write_file`";
        return Err(Failure::invalid("tool.input", message));
    }
    let content = as_text(path, read_bytes(files, path, MAX_EDIT_MIB)?)?;
    let starts = find(&to_lf(&content), &old, all, path)?;
    files.write(path, replace(&content, &starts, old.len(), &new)?)?;
    Ok(starts.len())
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
             include more of the text around it",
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

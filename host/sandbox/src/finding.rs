//! Finding files by name or by content, and replacing text in them.

use std::{collections::BTreeMap, io};

use bstr::ByteSlice;
use futures::TryStreamExt;
use wildmatch::WildMatch;

use crate::{EntryKind, Failure, FailureKind, Files, MAX_ENTRIES, Result, SandboxPath};

const MAX_TEXT_BYTES: usize = 4096;
/// A line is cut to this many bytes.
const MAX_LINE_BYTES: usize = 4096;
/// A line that grows past this loses its middle, once that has been searched.
const LONG_LINE_BYTES: usize = 64 << 10;
const MAX_REPLACED_BYTES: usize = 64 << 20;

/// A line that holds the text that was looked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct TextMatch {
    /// The file.
    pub path: SandboxPath,
    /// The line's number, from 1.
    pub line: u32,
    /// Its first 4 KiB, without its ending. Bytes that are not UTF-8 are replaced.
    pub content: String,
}

impl TextMatch {
    /// Describes one.
    pub fn new(path: SandboxPath, line: u32, content: &str) -> Self {
        let content = content.strip_suffix('\r').unwrap_or(content);
        let (content, _) = content.split_at(content.floor_char_boundary(MAX_LINE_BYTES));
        Self { path, line, content: content.into() }
    }
}

/// Refuses text or a pattern that is empty, is longer than 4 KiB or holds NUL. Providers call this first.
pub fn check_pattern(pattern: &str) -> Result<()> {
    if (1..=MAX_TEXT_BYTES).contains(&pattern.len()) && !pattern.contains('\0') {
        return Ok(());
    }
    Err(Failure::invalid(
        "file.pattern",
        "the search pattern must be 1 to 4,096 bytes, with no NUL byte",
    ))
}

/// Whether the last part of a path fits a pattern of [`Files::find_names`].
pub fn name_filter(pattern: &str) -> impl Fn(&SandboxPath) -> bool + use<> {
    let pattern = WildMatch::new(pattern);
    move |path| path.as_str().rsplit('/').next().is_some_and(|name| pattern.matches(name))
}

/// Adds the lines of one file that hold `text` to `matches`, until there are `max_matches`.
///
/// A file that cannot be read is skipped.
pub async fn find_in_file(
    files: &(impl Files + ?Sized),
    path: &SandboxPath,
    text: &str,
    max_matches: usize,
    matches: &mut Vec<TextMatch>,
) -> Result<()> {
    if text.contains('\n') {
        return Ok(());
    }
    let Some(mut chunks) = unless_unreadable(files.read_stream(path).await)? else { return Ok(()) };
    let (mut line, mut number, mut has_matched) = (Vec::new(), 1_u32, false);
    let mut has_ended = false;
    while !has_ended && matches.len() < max_matches {
        let chunk = unless_unreadable(chunks.try_next().await)?.flatten();
        has_ended = chunk.is_none();
        for piece in chunk.as_deref().unwrap_or(b"\n").lines_with_terminator() {
            line.extend_from_slice(piece);
            if line.pop_if(|byte| *byte == b'\n').is_some() {
                if (has_matched || line.contains_str(text)) && matches.len() < max_matches {
                    matches.push(TextMatch::new(path.clone(), number, &line.to_str_lossy()));
                }
                line.clear();
                (number, has_matched) = (number.saturating_add(1), false);
            } else if line.len() > LONG_LINE_BYTES {
                has_matched |= line.contains_str(text);
                // No match can span the newline that stands for the middle.
                line.splice(2 * MAX_LINE_BYTES..line.len() - MAX_TEXT_BYTES, [b'\n']);
            }
        }
    }
    Ok(())
}

pub(crate) async fn text(
    files: &(impl Files + ?Sized),
    folder: &SandboxPath,
    text: &str,
    max_matches: usize,
) -> Result<Vec<TextMatch>> {
    check_pattern(text)?;
    let (mut walk, mut matches) = (Walk::start(files, folder).await?, Vec::new());
    while matches.len() < max_matches
        && let Some((path, kind)) = walk.next().await?
    {
        if kind == EntryKind::File {
            find_in_file(files, &path, text, max_matches, &mut matches).await?;
        }
    }
    Ok(matches)
}

pub(crate) async fn names(
    files: &(impl Files + ?Sized),
    folder: &SandboxPath,
    pattern: &str,
) -> Result<Vec<SandboxPath>> {
    check_pattern(pattern)?;
    let (mut walk, fits) = (Walk::start(files, folder).await?, name_filter(pattern));
    let mut paths = Vec::new();
    while let Some((path, _)) = walk.next().await? {
        paths.extend(fits(&path).then_some(path));
        check_count(folder, paths.len())?;
    }
    Ok(paths)
}

pub(crate) async fn replace(
    files: &(impl Files + ?Sized),
    path: &SandboxPath,
    old: &str,
    new: &str,
) -> Result<()> {
    let content = files.read(path, MAX_REPLACED_BYTES).await?;
    let count = content.find_iter(old).count();
    let kept = content.len() - count * old.len();
    if count.saturating_mul(new.len()) > MAX_REPLACED_BYTES - kept {
        let reason = "the result would be over 64 MiB; use a command such as sed";
        return Err(Failure::file(path, &io::Error::new(io::ErrorKind::FileTooLarge, reason)));
    }
    if count == 0 { Ok(()) } else { files.write(path, content.replace(old, new).into()).await }
}

/// All that is under a folder, in order of path.
struct Walk<'a, F: ?Sized> {
    files: &'a F,
    waiting: BTreeMap<SandboxPath, EntryKind>,
}

impl<'a, F: Files + ?Sized> Walk<'a, F> {
    async fn start(files: &'a F, folder: &SandboxPath) -> Result<Self> {
        let entries = files.list(folder, 1).await?.into_iter();
        Ok(Self { files, waiting: entries.map(|entry| (entry.path, entry.kind)).collect() })
    }

    async fn next(&mut self) -> Result<Option<(SandboxPath, EntryKind)>> {
        let Some((path, kind)) = self.waiting.pop_first() else { return Ok(None) };
        if kind == EntryKind::Dir {
            let entries = unless_unreadable(self.files.list(&path, 1).await)?.into_iter().flatten();
            self.waiting.extend(entries.map(|entry| (entry.path, entry.kind)));
            check_count(&path, self.waiting.len())?;
        }
        Ok(Some((path, kind)))
    }
}

fn check_count(folder: &SandboxPath, count: usize) -> Result<()> {
    if count <= MAX_ENTRIES {
        return Ok(());
    }
    let message = format!(
        "{folder} has more than {MAX_ENTRIES} entries to search or return; search a subfolder"
    );
    Err(Failure::new(FailureKind::Limit, "file.too-many", message))
}

/// None for a failure that is one path's own.
fn unless_unreadable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(failure)
            if failure.code().starts_with("file.") && failure.kind() != FailureKind::Limit =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

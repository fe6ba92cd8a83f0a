//! Finding files by name or by content, and replacing text in them.

use crate::{Failure, Result, SandboxPath};

const MAX_TEXT_BYTES: usize = 4096;
/// A line is cut to this many bytes.
const MAX_LINE_BYTES: usize = 4096;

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

/// Refuses text or a pattern that is empty or longer than 4 KiB. Providers call this first.
pub fn check_pattern(pattern: &str) -> Result<()> {
    if (1..=MAX_TEXT_BYTES).contains(&pattern.len()) {
        return Ok(());
    }
    Err(Failure::invalid("file.pattern", "what is looked for must be 1 to 4,096 bytes"))
}

//! What a copy is asked to do, and what it did.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{Failure, Result};

const MAX_PATTERNS: usize = 1024;
const MAX_PATTERN_BYTES: usize = 256;

/// How many calls to a provider a copy keeps in flight, since each may be a round trip.
pub(super) const IN_FLIGHT: usize = 8;

/// Settings for copying a tree.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CopyOptions {
    /// What to leave out, as lines of a `.gitignore` at the top of the tree. Default: nothing.
    pub exclude: Vec<String>,
}

impl CopyOptions {
    pub(super) fn exclusions(&self) -> Result<Gitignore> {
        let too_long = |pattern: &String| pattern.len() > MAX_PATTERN_BYTES;
        if self.exclude.len() > MAX_PATTERNS || self.exclude.iter().any(too_long) {
            let message =
                "a copy can have at most 1,024 exclude patterns, each of at most 256 bytes";
            return Err(Failure::invalid("folder.exclude", message));
        }
        let refuse =
            |error| Failure::invalid("folder.exclude", format!("invalid exclude pattern: {error}"));
        let mut builder = GitignoreBuilder::new(".");
        for pattern in &self.exclude {
            builder.add_line(None, pattern).map_err(refuse)?;
        }
        builder.build().map_err(refuse)
    }
}

/// What a copy moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    /// The number of files and links.
    pub files: u64,
    /// The size of the files together.
    pub bytes: u64,
}

/// What a copy of a repository moved, and what it did not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopiedRepository {
    /// What it moved.
    pub copied: Copied,
    /// The first 100 paths that git ignores and that were left out, sorted. A folder's ends in `/`.
    pub ignored: Vec<String>,
}

//! Diffs and the log.

use std::time::{Duration, SystemTime};

use super::{Git, arguments, malformed, text};
use crate::Result;

/// What no setting of the user's may change, or the patch would not apply.
const AS_PATCH: [&str; 8] = [
    "diff",
    "--binary",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--src-prefix=a/",
    "--dst-prefix=b/",
    "--unified=3",
];
const LOG_FORMAT: &str = "--format=%H%x00%P%x00%an%x00%ae%x00%at%x00%B";

/// What to compare. The default is the files with the index.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffSpec {
    /// Takes the index in place of the files, and `HEAD` in place of the index.
    pub staged: bool,
    /// A revision to compare with instead, or a range.
    pub base: Option<String>,
    /// Only these files and folders. Default: all.
    pub paths: Vec<String>,
}

/// Which commits to list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogSpec {
    /// Where to start, or a range. Default: `HEAD`.
    pub revision: Option<String>,
    /// The most to list. Default: 100.
    pub limit: u32,
    /// Only those that change these files and folders. Default: all.
    pub paths: Vec<String>,
}

impl Default for LogSpec {
    fn default() -> Self {
        Self { revision: None, limit: 100, paths: Vec::new() }
    }
}

/// One commit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// Its hash.
    pub id: String,
    /// Those of its parents.
    pub parents: Vec<String>,
    /// Who wrote it.
    pub author_name: String,
    /// Their address.
    pub author_email: String,
    /// When.
    pub authored_at: SystemTime,
    /// Its whole message.
    pub message: String,
}

impl Git<'_> {
    /// A patch that `git apply` takes, binary files included. Untracked files are not in it.
    pub async fn diff(&self, spec: &DiffSpec) -> Result<Vec<u8>> {
        let mut words = [&["-c", "diff.relative=false"][..], &AS_PATCH].concat();
        words.extend(spec.staged.then_some("--cached"));
        words.extend(spec.base.as_deref().map(arguments::revision).transpose()?);
        self.run_on(&words, &spec.paths).await
    }

    /// Lists commits, newest first. A branch that has none yet gives none.
    pub async fn log(&self, spec: &LogSpec) -> Result<Vec<Commit>> {
        let limit = format!("--max-count={}", spec.limit.min(i32::MAX.unsigned_abs()));
        let mut words =
            vec!["log", "-z", "--encoding=UTF-8", "--no-show-signature", LOG_FORMAT, &limit];
        match &spec.revision {
            Some(revision) => words.push(arguments::revision(revision)?),
            None => words.extend(["--ignore-missing", "HEAD"]),
        }
        let listed = text(&self.run_on(&words, &spec.paths).await?);
        let fields: Vec<_> = listed.split_terminator('\0').collect();
        let commits: Option<_> = fields.chunks(6).map(commit).collect();
        commits.ok_or_else(|| malformed("the log"))
    }
}

fn commit(fields: &[&str]) -> Option<Commit> {
    let &[id, parents, name, email, seconds, message] = fields else { return None };
    // Real histories hold dates that are missing, or before 1970.
    let age = Duration::from_secs(seconds.parse::<u32>().unwrap_or_default().into());
    Some(Commit {
        id: id.into(),
        parents: parents.split_whitespace().map(Into::into).collect(),
        author_name: name.into(),
        author_email: email.into(),
        authored_at: SystemTime::UNIX_EPOCH + age,
        message: message.trim_end().into(),
    })
}

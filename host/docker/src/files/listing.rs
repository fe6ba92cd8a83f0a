//! Describing, listing and finding files.

use std::time::{Duration, SystemTime};

use sandplug_init::files::{Answer, Call, Status};
use sandplug_sandbox::{
    Entry, EntryKind, Failure, FailureKind, MAX_ENTRIES, Result, SandboxPath, TextMatch,
    check_pattern, find_in_file, name_filter,
};

use super::{
    DockerFiles,
    program::{Answers, check_relative, senseless},
};

/// For a listing's paths and link targets together, each of which can be 4 KiB.
const MAX_TEXT_BYTES: usize = 16 << 20;

// The types of file in a mode of Linux.
const S_IFMT: u32 = 0o170_000;
const S_IFREG: u32 = 0o100_000;
const S_IFDIR: u32 = 0o040_000;
const S_IFLNK: u32 = 0o120_000;

impl DockerFiles {
    pub(super) async fn describe(&self, path: &SandboxPath) -> Result<Entry> {
        let mut answers = self.call(Call::Stat { path: path.to_string() }).await?;
        let Some(Answer::Entry { status, .. }) = answers.about(path).await? else {
            return Err(senseless());
        };
        answers.done(path).await?;
        answers.finish().await;
        Ok(entry(path.clone(), status))
    }

    pub(super) async fn entries(&self, folder: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        let mut answers = self.call(Call::List { path: folder.to_string(), depth }).await?;
        let (mut entries, mut text_bytes) = (Vec::new(), 0);
        while let Some(answer) = answers.about(folder).await? {
            let Answer::Entry { path, status } = answer else { return Err(senseless()) };
            check_relative(&path)?;
            let entry = entry(folder.join(&path)?, status);
            text_bytes += entry.path.as_str().len() + entry.target.as_ref().map_or(0, String::len);
            if entries.len() == MAX_ENTRIES || text_bytes > MAX_TEXT_BYTES {
                return Err(too_many(folder));
            }
            entries.push(entry);
        }
        answers.finish().await;
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    pub(super) async fn names(
        &self,
        folder: &SandboxPath,
        pattern: &str,
    ) -> Result<Vec<SandboxPath>> {
        check_pattern(pattern)?;
        let mut answers = self.call(Call::Find { path: folder.to_string(), text: None }).await?;
        let (fits, mut paths, mut text_bytes) = (name_filter(pattern), Vec::new(), 0);
        while let Some(path) = next_found(&mut answers, folder).await? {
            if fits(&path) {
                text_bytes += path.as_str().len();
                if paths.len() == MAX_ENTRIES || text_bytes > MAX_TEXT_BYTES {
                    return Err(too_many(folder));
                }
                paths.push(path);
            }
        }
        answers.finish().await;
        Ok(paths)
    }

    /// The program finds the files that hold the text, so that only those are fetched.
    pub(super) async fn lines(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        check_pattern(text)?;
        let call = Call::Find { path: folder.to_string(), text: Some(text.into()) };
        let (mut answers, mut matches) = (self.call(call).await?, Vec::new());
        while let Some(path) = next_found(&mut answers, folder).await? {
            find_in_file(self, &path, text, max_matches, &mut matches).await?;
            if matches.len() >= max_matches {
                return Ok(matches);
            }
        }
        answers.finish().await;
        Ok(matches)
    }
}

async fn next_found(answers: &mut Answers, folder: &SandboxPath) -> Result<Option<SandboxPath>> {
    match answers.about(folder).await {
        Ok(Some(Answer::Found { path })) => check_relative(&path).and(folder.join(&path)).map(Some),
        Ok(Some(_)) => Err(senseless()),
        Ok(None) => Ok(None),
        Err(failure) if failure.code() == "file.too-large" => Err(too_many(folder)),
        Err(failure) => Err(failure),
    }
}

fn too_many(folder: &SandboxPath) -> Failure {
    let message =
        format!("{folder}: more than 100,000 entries or 16 MiB of paths; use a subfolder");
    Failure::new(FailureKind::Limit, "file.too-many", message)
}

fn entry(path: SandboxPath, status: Status) -> Entry {
    let kind = match status.mode & S_IFMT {
        S_IFREG => EntryKind::File,
        S_IFDIR => EntryKind::Dir,
        S_IFLNK => EntryKind::Symlink,
        _ => EntryKind::Other,
    };
    // The sandbox chooses this time. One before 1970, or past the clock's range, reads as 1970.
    let modified_at = status.modified.and_then(|(seconds, nanos)| {
        let since = Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanos.into()))?;
        SystemTime::UNIX_EPOCH.checked_add(since)
    });
    let modified_at = modified_at.unwrap_or(SystemTime::UNIX_EPOCH);
    let mut entry = Entry::new(path, kind, status.size, status.mode, modified_at);
    entry.target = status.target.filter(|_| kind == EntryKind::Symlink);
    entry
}

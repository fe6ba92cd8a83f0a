//! Describes paths and lists folders.

use std::{collections::BTreeMap, io::ErrorKind, time::UNIX_EPOCH};

use sandplug_remote::entries;
use sandplug_sandbox::{Entry, EntryKind, MAX_ENTRIES, Result, SandboxPath};
use serde::Deserialize;
use serde_json::json;

use super::{
    E2bFiles,
    failures::{check_depth, explain, too_many},
};
use crate::{
    envd::{Code, EnvdError, wire::int64},
    http::malformed,
};

/// The bits that envd leaves out of `mode`, by the letter that Go puts before `rwxrwxrwx`.
const SPECIAL_BITS: [(char, u32); 3] = [('u', 0o4000), ('g', 0o2000), ('t', 0o1000)];

/// What envd says of a path. For a link, `kind` and `mode` are those of what it leads to.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Description {
    path: String,
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(with = "int64")]
    size: u64,
    mode: u32,
    permissions: String,
    modified_time: String,
    is_symlink: bool,
    pub(super) metadata: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
enum Kind {
    #[serde(rename = "FILE_TYPE_FILE")]
    File,
    #[serde(rename = "FILE_TYPE_DIRECTORY")]
    Directory,
    #[serde(rename = "FILE_TYPE_SYMLINK")]
    Symlink,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Stat {
    entry: Description,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    entries: Vec<Description>,
}

impl Description {
    /// A link gets no target here: envd knows only where it ends up, not how it was written.
    fn into_entry(self, path: SandboxPath) -> Entry {
        let kind = match self.kind {
            _ if self.is_symlink || self.permissions.starts_with('L') => EntryKind::Symlink,
            Kind::Symlink => EntryKind::Symlink,
            Kind::File => EntryKind::File,
            Kind::Directory => EntryKind::Dir,
            Kind::Other => EntryKind::Other,
        };
        let special = SPECIAL_BITS.iter().filter(|(letter, _)| self.permissions.contains(*letter));
        let mode = match kind {
            EntryKind::Symlink => 0o777,
            _ => special.fold(self.mode, |mode, (_, bit)| mode | bit),
        };
        // The sandbox chooses this time. One before 1970 reads as 1970.
        let modified_at = humantime::parse_rfc3339(&self.modified_time).unwrap_or(UNIX_EPOCH);
        Entry::new(path, kind, self.size, mode, modified_at)
    }
}

impl E2bFiles {
    pub(super) async fn describe(&self, path: &SandboxPath) -> Result<Description> {
        self.ask_stat(path).await.map_err(|error| explain(path, error, ErrorKind::InvalidInput))
    }

    pub(super) async fn entry(&self, path: &SandboxPath) -> Result<Entry> {
        match self.ask_stat(path).await {
            Ok(description) => Ok(description.into_entry(path.clone())),
            Err(error) if cannot_encode(&error) => entries::describe(&self.as_root(), path).await,
            Err(error) => Err(explain(path, error, ErrorKind::InvalidInput)),
        }
    }

    async fn ask_stat(&self, path: &SandboxPath) -> Result<Description, EnvdError> {
        let rpc = self.rpc("filesystem.Filesystem/Stat").replayable();
        let Stat { entry } = self.envd.unary(rpc, &json!({ "path": path.as_str() })).await?;
        Ok(entry)
    }

    pub(super) async fn list_dir(&self, folder: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        check_depth(folder, depth)?;
        let rpc = self.rpc("filesystem.Filesystem/ListDir").replayable();
        let request = json!({ "path": folder.as_str(), "depth": depth });
        let found = match self.envd.unary(rpc, &request).await {
            Ok(Listing { entries }) if entries.len() <= MAX_ENTRIES => entries,
            Ok(_) => return Err(too_many(folder)),
            Err(EnvdError::Failed(failure)) if failure.code() == "envd.too-large" => {
                return Err(too_many(folder));
            }
            Err(error) if cannot_encode(&error) => {
                return entries::list(&self.as_root(), folder, depth).await;
            }
            Err(error) => return Err(explain(folder, error, ErrorKind::NotADirectory)),
        };
        let place = |description: Description| match SandboxPath::parse(&description.path) {
            Ok(path) if path.relative_to(folder).is_some_and(|rest| !rest.is_empty()) => {
                Ok(description.into_entry(path))
            }
            _ => Err(malformed("a listing with a path from another folder")),
        };
        let mut entries = found.into_iter().map(place).collect::<Result<Vec<_>>>()?;
        // envd walks depth first, which puts `a/x` before `a.txt`.
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }
}

/// Whether envd has met a name that is not UTF-8, or a time past the year 9999.
fn cannot_encode(error: &EnvdError) -> bool {
    matches!(error, EnvdError::Refused { code: Code::Internal | Code::Other, message }
        if message.contains("invalid UTF-8") || message.contains("out of range"))
}

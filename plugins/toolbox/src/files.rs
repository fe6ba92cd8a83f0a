//! Reading, writing and listing files.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_guest::{EntryKind, Failure, FailureKind, Files, Result, json, tool};

use crate::workspace::{self, Key};

/// A host allows an input or a result 64 MiB.
const MAX_JSON_BYTES: usize = 63 << 20;
/// As base64, this still fits.
pub(crate) const MAX_FILE_MIB: u32 = 40;
const MAX_ENTRIES: usize = 10_000;

#[json]
pub(crate) struct Content {
    /// The file, unless base64 was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// The file's bytes, if base64 was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

/// Returns the whole of a file in the sandbox, exactly as it is.
///
/// For part of a large file, use `grep`, or `exec` with `head` and `tail`.
#[tool]
pub(crate) fn read_file(
    /// The file: absolute, or relative to `/home/user`.
    path: String,
    /// Returns its bytes as base64, for a file that is not UTF-8 text. Default: false.
    base64: Option<bool>,
    workspace: Option<Key>,
) -> Result<Content> {
    workspace::with(workspace, |sandbox| {
        let files = sandbox.files();
        Ok(if base64.unwrap_or_default() {
            let bytes = read_bytes(&files, &path, MAX_FILE_MIB)?;
            Content { text: None, base64: Some(BASE64_STANDARD.encode(bytes)) }
        } else {
            let text = read_text(&files, &path, MAX_FILE_MIB)?;
            if size_as_json(&text) > MAX_JSON_BYTES {
                return Err(not_text(&path, "has too many control characters").into());
            }
            Content { text: Some(text), base64: None }
        })
    })
}

fn size_as_json(text: &str) -> usize {
    let size = |byte| match byte {
        b'\n' | b'\r' | b'\t' | b'"' | b'\\' => 2,
        ..0x20 => 6,
        _ => 1,
    };
    text.bytes().map(size).sum()
}

pub(crate) fn read_text(files: &Files, path: &str, max_mib: u32) -> Result<String, Failure> {
    let bytes = read_bytes(files, path, max_mib)?;
    String::from_utf8(bytes).map_err(|_| not_text(path, "is not UTF-8 text"))
}

fn not_text(path: &str, reason: &str) -> Failure {
    let message = format!("{path} {reason}; `read_file` with `base64: true` returns its bytes");
    Failure::invalid("file.not-text", message)
}

fn read_bytes(files: &Files, path: &str, max_mib: u32) -> Result<Vec<u8>, Failure> {
    files.read_at_most(path, max_mib << 20).map_err(|failure| match failure.code() {
        "file.too-large" => too_large(path, max_mib),
        _ => failure,
    })
}

pub(crate) fn too_large(what: &str, max_mib: u32) -> Failure {
    let message = format!(
        "{what} is over {max_mib} MiB; work on it in parts with `exec` (`head`, `tail`, `cat`)"
    );
    Failure::new(FailureKind::Limit, "file.too-large", message)
}

#[json]
pub(crate) struct Written {
    /// The file's size in bytes.
    size: usize,
}

/// Creates or replaces a file in the sandbox, and creates the folders above it.
///
/// Give either `text` or `base64`. To change part of a file, use `edit`.
#[tool]
pub(crate) fn write_file(
    /// The file: absolute, or relative to `/home/user`.
    path: String,
    /// Its content, written exactly as given.
    text: Option<String>,
    /// Its bytes in base64, for content that is not text.
    base64: Option<String>,
    workspace: Option<Key>,
) -> Result<Written> {
    let content = match (text, base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(base64)) => decode(base64)?,
        _ => Err(Failure::invalid("tool.input", "give exactly one of `text` and `base64`"))?,
    };
    if content.len() > (MAX_FILE_MIB << 20) as usize {
        return Err(too_large("the content", MAX_FILE_MIB).into());
    }
    workspace::alone(workspace, |sandbox| Ok(sandbox.files().write(&path, &content)?))?;
    Ok(Written { size: content.len() })
}

fn decode(base64: String) -> Result<Vec<u8>, Failure> {
    let mut base64 = base64.into_bytes();
    // The `base64` command wraps its lines.
    base64.retain(|byte| !byte.is_ascii_whitespace());
    BASE64_STANDARD.decode(base64).map_err(|error| {
        Failure::invalid("tool.input", format!("`base64` is not standard, padded base64: {error}"))
    })
}

#[json]
pub(crate) struct Listing {
    entries: Vec<Entry>,
    /// Whether there are more entries than these. `glob` can pick among them.
    truncated: bool,
}

#[json]
struct Entry {
    name: String,
    r#type: Kind,
    /// A file's size in bytes; 0 for anything else.
    size: u64,
    /// Where a symlink points.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

#[json]
#[serde(rename_all = "lowercase")]
enum Kind {
    File,
    Dir,
    Symlink,
    Other,
}

/// Lists a folder in the sandbox, hidden entries included, sorted by name.
///
/// To look below its own entries, use `glob`.
#[tool]
pub(crate) fn list_dir(
    /// The folder: absolute, or relative to `/home/user`, which is `.`.
    path: String,
    workspace: Option<Key>,
) -> Result<Listing> {
    let entries = workspace::with(workspace, |sandbox| Ok(sandbox.files().list_dir(&path)?))?;
    let truncated = entries.len() > MAX_ENTRIES;
    let entries = entries.into_iter().take(MAX_ENTRIES).map(|entry| Entry {
        name: entry.name,
        r#type: match entry.kind {
            EntryKind::File => Kind::File,
            EntryKind::Dir => Kind::Dir,
            EntryKind::Symlink => Kind::Symlink,
            EntryKind::Other => Kind::Other,
        },
        size: entry.size,
        target: entry.target,
    });
    Ok(Listing { entries: entries.collect(), truncated })
}

//! Reading, writing and editing files.

use std::{
    collections::BTreeMap,
    io::{BufReader, Read},
    num::NonZeroU32,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use model_tools::{ResultSize, Window, read_lines, too_large};
use sandplug_guest::{Failure, FailureKind, Result, json, tool};

use crate::workspace::{self, Key};

/// As base64, this still fits in an input or a result.
const MAX_FILE_MIB: u32 = 40;
const BUFFER_BYTES: usize = 256 << 10;
/// Enough to tell an image by.
const SIGNATURE_BYTES: u64 = 12;

#[json]
#[derive(Default)]
pub(crate) struct Content {
    /// The lines, exactly as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// Present if the file has more lines: the `offset` that reads on.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<u64>,
    /// Present if one line is too long for a result. `exec` with `cut -c` shows its other parts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    line_truncated: bool,
    /// The file's bytes, if base64 was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    /// An image in base64, under its media type.
    #[serde(flatten)]
    image: BTreeMap<String, String>,
}

/// Reads lines of a text file, or shows an image. If there is more, `next_offset` reads on.
#[tool(read_only, open_world = false, needs(FilesRead))]
pub(crate) fn read_file(
    /// The file.
    path: String,
    /// The first line, from 1.
    offset: Option<NonZeroU32>,
    /// The most lines.
    limit: Option<NonZeroU32>,
    /// Returns all of a small binary file.
    base64: Option<bool>,
    workspace: Option<Key>,
) -> Result<Content> {
    let wants_bytes = base64.unwrap_or_default();
    if wants_bytes && (offset.is_some() || limit.is_some()) {
        let message = "`offset` and `limit` count lines, so they can't go with `base64`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    let fullest = Content { next_offset: Some(u64::MAX), ..Content::default() };
    let room = ResultSize::as_set()?.room_beside(&fullest);
    workspace::read(workspace, |sandbox| {
        let (mut file, mut start) = (sandbox.files().open(&path)?, Vec::new());
        file.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut start)?;
        let (image_type, file) = (image_type(&start), start.chain(file));
        if wants_bytes || image_type.is_some() {
            return read_whole(file, &path, image_type, if wants_bytes { room } else { 0 });
        }
        let [offset, limit] = [offset, limit].map(|it| it.map(|it| u64::from(it.get())));
        let file = BufReader::with_capacity(BUFFER_BYTES, file);
        let Window { text, next_offset, is_line_cut: line_truncated } =
            read_lines(file, &path, offset.unwrap_or(1), limit.unwrap_or(u64::MAX), room)?;
        Ok(Content { text: Some(text), next_offset, line_truncated, ..Content::default() })
    })
}

/// Those that models can look at.
fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P'] => Some("image/webp"),
        _ => None,
    }
}

/// As `base64` if that fits in `room`, or else as an image, which is no text and so always fits.
fn read_whole(
    file: impl Read,
    path: &str,
    image_type: Option<&str>,
    room: usize,
) -> Result<Content> {
    let (max_bytes, fitting_bytes) = ((MAX_FILE_MIB << 20) as usize, room / 4 * 3);
    let wanted = if image_type.is_some() { max_bytes } else { max_bytes.min(fitting_bytes) };
    let mut bytes = Vec::new();
    let size = file.take(wanted as u64 + 1).read_to_end(&mut bytes)?;
    if size > max_bytes {
        return Err(too_large(path, MAX_FILE_MIB).into());
    }
    let base64 = BASE64_STANDARD.encode(bytes);
    match image_type {
        _ if size <= fitting_bytes => Ok(Content { base64: Some(base64), ..Content::default() }),
        Some(name) => Ok(Content { image: [(name.into(), base64)].into(), ..Content::default() }),
        None => {
            let fix = "use `copy_out`, or have the user raise `result-size`";
            let message =
                format!("{path} is over the {fitting_bytes} bytes that fit in a result; {fix}");
            Err(Failure::new(FailureKind::Limit, "file.too-large", message).into())
        }
    }
}

#[json]
pub(crate) struct Written {
    /// The file's size in bytes.
    size: usize,
}

/// Creates or replaces a file, and creates its folders. Give `text` or `base64`.
#[tool(read_only = false, destructive, idempotent, open_world = false, needs(FilesWrite))]
pub(crate) fn write_file(
    /// The file.
    path: String,
    /// The content.
    text: Option<String>,
    /// Or its bytes.
    base64: Option<String>,
    workspace: Option<Key>,
) -> Result<Written> {
    let content = match (text, base64) {
        (Some(text), base64) if base64.as_ref().is_none_or(String::is_empty) => text.into_bytes(),
        (text, Some(base64)) if text.as_ref().is_none_or(String::is_empty) => decode(base64)?,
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
pub(crate) struct Edited {
    /// How many places changed.
    replacements: usize,
}

/// Replaces exact text in a file.
///
/// `old_text` must occur once, unless `replace_all` is set. Write `\n` for any line ending.
#[tool(read_only = false, destructive, open_world = false, needs(FilesRead, FilesWrite))]
pub(crate) fn edit(
    /// The file.
    path: String,
    /// To find.
    old_text: String,
    /// To put there.
    new_text: String,
    /// Default: false.
    replace_all: Option<bool>,
    workspace: Option<Key>,
) -> Result<Edited> {
    let all = replace_all.unwrap_or_default();
    workspace::alone(workspace, |sandbox| {
        let edited = model_tools::edit(&sandbox.files(), &path, &old_text, &new_text, all);
        let replacements = edited.map_err(|failure| match failure.code() {
            code @ "edit.ambiguous" => {
                Failure::invalid(code, format!("{}, or set `replace_all`", failure.message()))
            }
            _ => failure,
        })?;
        Ok(Edited { replacements })
    })
}

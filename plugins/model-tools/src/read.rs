//! Reading a file, whole or a few lines at a time.

use std::io::{BufRead, Read};

use sandplug_guest::{Failure, FailureKind, Files, Result};

use crate::size::{fitting_start, text_size};

/// Some lines of a file.
#[derive(Debug, Default)]
pub struct Window {
    /// They keep their line endings.
    pub text: String,
    /// The number of the next line, if there is one.
    pub next_offset: Option<u64>,
    /// Whether the first line alone is too long, so that `text` is only its start.
    pub is_line_cut: bool,
}

/// Reads up to `limit` whole lines from the line `offset`, as far as they fit in `room`.
pub fn read_lines(
    mut file: impl BufRead,
    path: &str,
    offset: u64,
    limit: u64,
    mut room: usize,
) -> Result<Window> {
    for _ in 1..offset {
        if file.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut text, mut line, mut count, mut is_line_cut) = (Vec::new(), Vec::new(), 0, false);
    while count < limit && !is_line_cut {
        // With a few bytes more, a character that is split here is never shown.
        if file.by_ref().take(room as u64 + 4).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        match room.checked_sub(text_size(&line)) {
            Some(left) => room = left,
            None if count > 0 => break,
            None => {
                if !line.ends_with(b"\n") {
                    file.skip_until(b'\n')?;
                }
                line.truncate(fitting_start(&line, room));
                is_line_cut = true;
            }
        }
        text.append(&mut line);
        count += 1;
    }
    let has_more = !line.is_empty() || !file.fill_buf()?.is_empty();
    let next_offset = has_more.then(|| offset + count);
    Ok(Window { text: as_text(path, text)?, next_offset, is_line_cut })
}

/// Reads all of a file.
pub fn read_bytes(files: &Files, path: &str, max_mib: u32) -> Result<Vec<u8>, Failure> {
    files.read_at_most(path, max_mib << 20).map_err(|failure| match failure.code() {
        "file.too-large" => too_large(path, max_mib),
        _ => failure,
    })
}

pub(crate) fn as_text(path: &str, bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|_| {
        let fix = "work on it with a command, such as `iconv` or `base64`";
        Failure::invalid("file.not-text", format!("{path} is not UTF-8 text; {fix}"))
    })
}

/// The failure for a file or a content that is past a limit.
pub fn too_large(what: &str, max_mib: u32) -> Failure {
    let fix = "execute commands on parts of it (`head`, `tail`, `cat`)";
    let message = format!("{what} is over {max_mib} MiB; {fix}");
    Failure::new(FailureKind::Limit, "file.too-large", message)
}

//! Output as text, when it may stop in the middle of a character.

/// Splits off the bytes at the end that begin a character without finishing it.
pub(crate) fn split_unfinished(bytes: &[u8]) -> (&[u8], &[u8]) {
    let last = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).unwrap_or_default();
    let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    bytes.split_at(bytes.len() - if unfinished { last.len() } else { 0 })
}

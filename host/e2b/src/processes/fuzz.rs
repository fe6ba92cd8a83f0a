//! The way in for `tests/fuzz`.

use bytes::Bytes;
use sandplug_sandbox::ExitStatus;

use super::{notices::NoticeFilter, wire::Message};
use crate::envd::frames::Frames;

/// Reads a process's frames, and its output, in chunks whose size is the first byte.
///
/// # Panics
///
/// If where the chunks end makes a difference.
pub fn fuzz(bytes: &[u8]) {
    let Some((&size, bytes)) = bytes.split_first() else { return };
    let (size, whole) = (usize::from(size).max(1), bytes.len().max(1));
    assert_eq!(without_notices(bytes.chunks(size)), without_notices(bytes.chunks(whole)));
    assert_eq!(unframe(bytes.chunks(size)), unframe(bytes.chunks(whole)));
}

fn without_notices<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> (Vec<u8>, Option<ExitStatus>) {
    let (mut filter, mut output) = (NoticeFilter::new(Some("T")), Vec::new());
    chunks.for_each(|chunk| filter.push(Bytes::copy_from_slice(chunk), |it| output.extend(it)));
    (output, filter.ending)
}

fn unframe<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<(Option<Bytes>, Option<ExitStatus>)> {
    let (mut frames, mut events) = (Frames::default(), Vec::new());
    for chunk in chunks {
        frames.add(chunk);
        while let Ok(Some((_, payload))) = frames.take() {
            if let Ok(Message { event }) = serde_json::from_slice(&payload) {
                events.push((event.data.map(|it| it.stdout), event.end.map(|it| it.status())));
            }
        }
    }
    events
}

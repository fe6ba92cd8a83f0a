//! The start and the end of a long text: what was asked, and how it came out.

use std::collections::VecDeque;

use bstr::ByteSlice;

use crate::size::{fitting_end, fitting_start, text_size};

const ADVICE: &str = "; to see all, send the output to a file and read parts of it";
/// The most that the line between the two parts takes.
const NOTICE_BYTES: usize = 64 + ADVICE.len();

/// Keeps the two ends of a stream.
#[derive(Debug)]
pub struct Excerpt {
    /// The most that is kept of each end.
    capacity: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    /// How many bytes came between them.
    skipped: u64,
}

impl Excerpt {
    /// Keeps enough to fill this much room.
    pub fn new(room: usize) -> Self {
        // With a few bytes more, a character that is split at either cut is never shown.
        Self { capacity: room / 2 + 4, start: Vec::new(), end: VecDeque::new(), skipped: 0 }
    }

    /// Keeps all of a text.
    pub fn of(text: impl Into<Vec<u8>>) -> Self {
        Self { start: text.into(), ..Self::new(0) }
    }

    /// Takes the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(self.capacity - self.start.len()));
        self.start.extend(first);
        let (middle, last) = rest.split_at(rest.len().saturating_sub(self.capacity));
        let pushed_out = (self.end.len() + last.len()).saturating_sub(self.capacity);
        self.end.drain(..pushed_out);
        self.end.extend(last);
        self.skipped += (middle.len() + pushed_out) as u64;
    }

    /// The room that all of it would take.
    fn size(&self) -> usize {
        if self.skipped > 0 { usize::MAX } else { text_size(&self.kept()) }
    }

    fn kept(&self) -> Vec<u8> {
        <[&[u8]; 2]>::from(self.end.as_slices()).iter().fold(self.start.clone(), |mut all, part| {
            all.extend_from_slice(part);
            all
        })
    }

    /// As much as fits, and how many bytes that leaves out.
    fn render(&self, room: usize, advice: &str) -> (String, u64) {
        let kept = self.kept();
        if self.skipped == 0 && text_size(&kept) <= room {
            return (kept.to_str_lossy().into_owned(), 0);
        }
        let left_out = |shown: usize| self.skipped + (kept.len() - shown) as u64;
        let last = |room| kept.split_at(kept.len() - fitting_end(&kept, room)).1;
        if room < 2 * NOTICE_BYTES {
            let end = last(room.min(self.capacity.max(self.start.len()).saturating_sub(4)));
            return (end.to_str_lossy().into_owned(), left_out(end.len()));
        }
        let half = (room - NOTICE_BYTES) / 2;
        let half = if self.skipped > 0 { half.min(self.capacity - 4) } else { half };
        let (start, end) = (kept.split_at(fitting_start(&kept, half)).0, last(half));
        // Whole lines, unless that would cost most of a part.
        let cut = start.rfind_byte(b'\n').filter(|&at| at >= start.len() / 2);
        let start = start.split_at(cut.map_or(start.len(), |at| at + 1)).0;
        let cut = end.find_byte(b'\n').filter(|&at| at < end.len() / 2);
        let end = end.split_at(cut.map_or(0, |at| at + 1)).1;

        let count = left_out(start.len() + end.len());
        let newline = if start.ends_with(b"\n") { "" } else { "\n" };
        let [start, end] = [start, end].map(ByteSlice::to_str_lossy);
        (format!("{start}{newline}[{count} bytes left out{advice}]\n{end}"), count)
    }
}

/// Fits several outputs in one room. The short ones stay whole, and the rest share equally.
///
/// Each comes with the number of its bytes that are left out.
pub fn render_all(excerpts: &[&Excerpt], mut room: usize) -> Vec<(String, u64)> {
    let mut by_size: Vec<_> =
        excerpts.iter().map(|it| it.size()).zip(excerpts).enumerate().collect();
    by_size.sort_by_key(|&(_, (size, _))| size);
    let mut rendered = Vec::new();
    for (position, (size, excerpt)) in by_size {
        let share = size.min(room / (excerpts.len() - rendered.len()));
        room -= share;
        rendered.push((position, excerpt.render(share, ADVICE)));
    }
    rendered.sort_by_key(|&(position, _)| position);
    rendered.into_iter().map(|(_, text)| text).collect()
}

/// A text that is not a program's output, without its middle if it does not fit.
pub fn shorten(text: &str, room: usize) -> String {
    Excerpt::of(text).render(room, "").0
}

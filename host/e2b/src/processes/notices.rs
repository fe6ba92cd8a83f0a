//! Taking the wrapper's notices out of a stream of output.
//!
//! A notice is the byte `0xF8`, the command's random token, a word and `;`. No text
//! holds that byte, so none is ever held back as the possible start of a notice.

use bytes::Bytes;
use sandplug_sandbox::ExitStatus;

const LEAD: u8 = 0xF8;
const MAX_WORD_BYTES: usize = 16;
const SIGKILL: i32 = 9;

pub(super) const TIMED_OUT: ExitStatus =
    ExitStatus { code: None, signal: Some(SIGKILL), timed_out: true };

/// The filter for one of a command's streams.
pub(super) struct NoticeFilter {
    /// What each notice starts with. Empty for a process with no wrapper.
    opening: Vec<u8>,
    /// The last bytes, if they may be the start of a notice.
    held: Vec<u8>,
    /// How many of those were passed on all the same.
    released: usize,
    /// What follows this notice is from the command's children.
    pub(super) ending: Option<ExitStatus>,
}

enum Found {
    Notice { length: usize, ending: Option<ExitStatus> },
    Unfinished,
    Output,
}

impl NoticeFilter {
    pub(super) fn new(token: Option<&str>) -> Self {
        let opening = token.map_or_else(Vec::new, |token| [&[LEAD], token.as_bytes()].concat());
        Self { opening, held: Vec::new(), released: 0, ending: None }
    }

    /// Gives `emit` the command's own bytes among those of `chunk`.
    pub(super) fn push(&mut self, mut chunk: Bytes, mut emit: impl FnMut(Bytes)) {
        if chunk.is_empty() || self.ending.is_some() {
            return;
        }
        if !self.held.is_empty() {
            chunk = [&std::mem::take(&mut self.held), &*chunk].concat().into();
        }
        let mut passed = std::mem::take(&mut self.released);
        let mut pass = |from: usize, to: usize| {
            if from < to {
                emit(chunk.slice(from..to));
            }
        };
        for at in memchr::memchr_iter(LEAD, &chunk).take_while(|_| !self.opening.is_empty()) {
            let (_, rest) = chunk.split_at(at);
            match self.read(rest) {
                Found::Output => {}
                Found::Unfinished => {
                    self.held = rest.to_vec();
                    self.released = passed.saturating_sub(at);
                    return pass(passed, at);
                }
                Found::Notice { length, ending } => {
                    pass(passed, at);
                    passed = at + length;
                    self.ending = ending;
                    if ending.is_some() {
                        return;
                    }
                }
            }
        }
        pass(passed, chunk.len());
    }

    /// Whether the bytes that are held are few enough to be binary output by chance.
    pub(super) fn is_in_doubt(&self) -> bool {
        (self.released + 1..=4).contains(&self.held.len())
    }

    /// Passes such bytes on. A notice that they do start is still recognised.
    pub(super) fn release(&mut self) -> Option<Bytes> {
        let bytes = self.held.get(self.released..).filter(|_| self.is_in_doubt())?;
        self.released = self.held.len();
        Some(Bytes::copy_from_slice(bytes))
    }

    fn read(&self, bytes: &[u8]) -> Found {
        let Some(rest) = bytes.strip_prefix(&*self.opening) else {
            return if self.opening.starts_with(bytes) { Found::Unfinished } else { Found::Output };
        };
        let Some(end) = rest.iter().take(MAX_WORD_BYTES).position(|&byte| byte == b';') else {
            return if rest.len() < MAX_WORD_BYTES { Found::Unfinished } else { Found::Output };
        };
        let word = String::from_utf8_lossy(rest.split_at(end).0);
        let number = |prefix| word.strip_prefix(prefix)?.parse().ok();
        let ending = match (&*word, number("exit"), number("signal")) {
            ("ready", ..) => None,
            ("timeout", ..) => Some(TIMED_OUT),
            (_, None, None) => return Found::Output,
            (_, code, signal) => Some(ExitStatus { code, signal, timed_out: false }),
        };
        Found::Notice { length: self.opening.len() + end + 1, ending }
    }
}

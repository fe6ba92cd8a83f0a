//! A recording's file: a line that names the format, and then frames.
//!
//! A frame is the length of its body, a checksum of that length, a checksum of the body, and the
//! body, in postcard. The first holds the [`Header`], and each of the others an [`Event`].

use std::{
    fmt::{self, Display},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Event, Header, ReplayError};

const MAGIC: &str = "sandplug recording ";
pub(super) const FIRST_LINE: &str = "sandplug recording 1\n";
/// Room for the largest arguments with the largest result.
const MAX_FRAME_BYTES: usize = 128 << 20;
const PREFIX_BYTES: usize = 12;

/// Whether a file that starts with these bytes is a recording, of any version.
pub fn is_recording(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(MAGIC.as_bytes())
}

/// Nothing if no reader would take it.
pub(super) fn frame(content: &impl Serialize) -> Option<Vec<u8>> {
    let mut frame = postcard::to_io(content, vec![0; PREFIX_BYTES]).ok()?;
    let (prefix, body) = frame.split_at_mut(PREFIX_BYTES);
    let length = u32::try_from(body.len()).ok().filter(|_| body.len() <= MAX_FRAME_BYTES)?;
    let words = [length, crc32fast::hash(&length.to_le_bytes()), crc32fast::hash(body)];
    prefix.copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    Some(frame)
}

/// Reads a recording an event at a time. It blocks, and trusts nothing in it.
pub struct Reader {
    frames: Frames,
    header: Header,
}

struct Frames {
    input: Box<dyn BufRead + Send>,
    /// Stands for the file in errors.
    label: String,
    offset: u64,
}

impl Reader {
    /// Opens a file, and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReplayError> {
        let label = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&label, &error))?;
        Self::new(BufReader::new(file), label)
    }

    /// The same, from any source. `label` stands for it in errors.
    pub fn new(input: impl BufRead + Send + 'static, label: String) -> Result<Self, ReplayError> {
        let mut frames = Frames { input: Box::new(input), label, offset: FIRST_LINE.len() as u64 };
        let mut line = Vec::new();
        let read = (&mut frames.input).take(64).read_until(b'\n', &mut line);
        read.map_err(|error| unreadable(&frames.label, &error))?;
        if line != FIRST_LINE.as_bytes() {
            return Err(frames.unusable(if line.ends_with(b"\r\n") && is_recording(&line) {
                "has had its line endings changed; copy it as binary, \
                 and mark it `-text` in .gitattributes"
            } else if is_recording(&line) {
                "is from a newer release of Sandplug; upgrade"
            } else {
                "is not a recording; make one with `--record`"
            }));
        }
        let header = frames.next()?.ok_or_else(|| frames.unusable("ends before its header"))?;
        Ok(Self { frames, header })
    }

    /// What was recorded.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Nothing after the last whole event, wherever a crash has cut the file.
    pub fn next_event(&mut self) -> Result<Option<Event>, ReplayError> {
        self.frames.next()
    }

    /// How many bytes have been read.
    pub(super) fn offset(&self) -> u64 {
        self.frames.offset
    }

    pub(super) fn damaged(&self) -> ReplayError {
        self.frames.damaged()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("header", &self.header).finish_non_exhaustive()
    }
}

impl Frames {
    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ReplayError> {
        let Some(prefix) = self.read(PREFIX_BYTES)? else { return Ok(None) };
        let &[length, length_sum, body_sum] = prefix.as_chunks().0 else { return Ok(None) };
        // A power cut can leave zeros where the last writes were to go.
        if prefix == [0; PREFIX_BYTES] {
            return Ok(None);
        }
        let size = u32::from_le_bytes(length) as usize;
        if crc32fast::hash(&length).to_le_bytes() != length_sum || size > MAX_FRAME_BYTES {
            return Err(self.damaged());
        }
        let Some(body) = self.read(size)? else { return Ok(None) };
        let is_whole = crc32fast::hash(&body).to_le_bytes() == body_sum;
        let content = is_whole.then(|| postcard::from_bytes(&body).ok()).flatten();
        let content = content.ok_or_else(|| self.damaged())?;
        self.offset += (PREFIX_BYTES + size) as u64;
        Ok(Some(content))
    }

    /// Nothing if the file ends first.
    fn read(&mut self, size: usize) -> Result<Option<Vec<u8>>, ReplayError> {
        let mut bytes = vec![0; size];
        match self.input.read_exact(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(bytes)).map_err(|error| unreadable(&self.label, &error)),
        }
    }

    fn damaged(&self) -> ReplayError {
        self.unusable(format_args!("is damaged at byte {}; copy or record it again", self.offset))
    }

    fn unusable(&self, fault: impl Display) -> ReplayError {
        ReplayError::Unusable(format!("{} {fault}", self.label))
    }
}

fn unreadable(label: &str, error: &io::Error) -> ReplayError {
    ReplayError::Unusable(format!("cannot read {label}: {error}"))
}

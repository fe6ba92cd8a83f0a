//! One layer of an image, as a stream that is held to its digests.

use std::io::{self, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use sha2::{Digest, Sha256};

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const BUFFER_BYTES: usize = 128 << 10;

/// A tar archive of changes to the layers below it.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The digest of the archive once it is decompressed.
    pub diff_id: String,
    /// Its size as it is stored.
    pub bytes: u64,
    /// Its digest as it is stored or, in an archive from `docker save`, its path there.
    pub(crate) location: String,
}

impl Layer {
    /// The tar archive in `stored`. Only its end shows that the digests are right.
    pub(crate) fn decode<'a>(&self, stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let stored = stored.take(self.bytes.saturating_add(1));
        let plain = if is_digest(&self.location) {
            decompress(Checked::new(stored, &self.location))?
        } else {
            decompress(stored)?
        };
        Ok(Box::new(Checked::new(plain, &self.diff_id)))
    }
}

/// By its first bytes, as Docker does: `docker save` records no media types.
pub(crate) fn decompress<'a>(mut stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    stored.by_ref().take(ZSTD.len() as u64).read_to_end(&mut start)?;
    let (is_gzip, is_zstd) = (start.starts_with(GZIP), start == ZSTD);
    let stored = BufReader::with_capacity(BUFFER_BYTES, io::Cursor::new(start).chain(stored));
    Ok(match (is_gzip, is_zstd) {
        (true, _) => Box::new(MultiGzDecoder::new(stored)),
        (_, true) => Box::new(zstd::Decoder::with_buffer(stored)?),
        _ => Box::new(stored),
    })
}

pub(crate) fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

pub(crate) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub(crate) fn is_digest(text: &str) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    text.strip_prefix("sha256:").is_some_and(|it| it.len() == 64 && it.bytes().all(is_digit))
}

struct Checked<R> {
    content: R,
    hasher: Sha256,
    wanted: String,
}

impl<R> Checked<R> {
    fn new(content: R, wanted: &str) -> Self {
        Self { content, hasher: Sha256::new(), wanted: wanted.into() }
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.hasher.update(buffer.get(..count).unwrap_or_default());
        let is_end = count == 0 && !buffer.is_empty();
        if is_end
            && format!("sha256:{}", hex::encode(self.hasher.clone().finalize())) != self.wanted
        {
            let cause = format!("its content does not have the digest {}", self.wanted);
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        Ok(count)
    }
}

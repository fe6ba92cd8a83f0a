//! Connect's frames: a flag, a length, and that many bytes.

use bytes::{Buf, BytesMut};
use sandplug_sandbox::Result;

use super::errors::oversized;

/// A hundred times envd's largest chunk of output.
const MAX_BYTES: usize = 4 << 20;
const HEADER_BYTES: usize = 5;

/// What has arrived and is not yet a whole frame. Frames and HTTP's chunks don't line up.
#[derive(Default)]
pub(crate) struct Frames(BytesMut);

impl Frames {
    pub(crate) fn add(&mut self, chunk: &[u8]) {
        self.0.extend_from_slice(chunk);
    }

    /// The flag and the payload of the next one, if all of it is here.
    pub(crate) fn take(&mut self) -> Result<Option<(u8, BytesMut)>> {
        let Some(&[flag, ref length @ ..]) = self.0.first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_BYTES {
            return Err(oversized());
        }
        Ok((self.0.len() >= HEADER_BYTES + length).then(|| {
            self.0.advance(HEADER_BYTES);
            (flag, self.0.split_to(length))
        }))
    }
}

//! A plugin's output as text, while it is still coming.

use std::mem;

/// Holds back the start of a character, or of a CRLF, until the rest has come.
#[derive(Default)]
pub(crate) struct Decoder(Vec<u8>);

impl Decoder {
    pub(crate) fn push(&mut self, bytes: &[u8]) -> String {
        self.0.extend(bytes);
        let unfinished = self.0.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let held =
            self.0.split_off(self.0.len() - unfinished - usize::from(self.0.ends_with(b"\r")));
        String::from_utf8_lossy(&mem::replace(&mut self.0, held)).into_owned()
    }

    pub(crate) fn finish(&mut self) -> String {
        String::from_utf8_lossy(&mem::take(&mut self.0)).into_owned()
    }
}

//! Cutting a stream of JSON objects from Python, which writes `NaN` and `Infinity` as they are.

use std::mem;

const MAX_OBJECT_BYTES: usize = 32 << 20;

/// Takes chunks that may end anywhere, and gives whole objects in strict JSON.
#[derive(Default)]
pub struct Objects {
    object: Vec<u8>,
    /// Its length, of which nothing is kept once that is past the limit.
    length: usize,
    depth: usize,
    within: Within,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Structure,
    Text,
    Escape,
    /// The rest of a number that is not finite.
    Word,
}

impl Objects {
    /// The objects that end in `chunk`. One of over 32 MiB gives only its length.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Result<Vec<u8>, usize>> {
        let mut finished = Vec::new();
        for &byte in chunk {
            if self.depth == 0 && byte != b'{' {
                continue;
            }
            self.take(byte);
            self.length += 1;
            if self.length > MAX_OBJECT_BYTES {
                self.object.clear();
            }
            if self.depth == 0 {
                let Self { object, length, .. } = mem::take(self);
                finished.push(if length > MAX_OBJECT_BYTES { Err(length) } else { Ok(object) });
            }
        }
        finished
    }

    fn take(&mut self, byte: u8) {
        self.within = match (self.within, byte) {
            (Within::Word, _) if byte.is_ascii_alphabetic() => return,
            (Within::Text, b'"') => Within::Structure,
            (Within::Text, b'\\') => Within::Escape,
            (Within::Text | Within::Escape, _) | (_, b'"') => Within::Text,
            (_, b'N' | b'I') => {
                self.object.pop_if(|sign| *sign == b'-');
                self.object.extend_from_slice(b"null");
                self.within = Within::Word;
                return;
            }
            _ => {
                self.depth = self.depth + usize::from(byte == b'{') - usize::from(byte == b'}');
                Within::Structure
            }
        };
        self.object.push(byte);
    }
}

//! Bytes that cross beside a request's or an event's JSON.

use sandplug::sandbox::Bytes;

/// Bytes in the pieces in which they came, so that they are copied once, into the language's own.
#[derive(Default)]
pub struct Content(pub(crate) Vec<Bytes>);

impl Content {
    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    /// Its pieces, in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|piece| &**piece)
    }

    /// Copies nothing if it has one piece that nothing else holds.
    pub fn into_vec(mut self) -> Vec<u8> {
        if self.0.len() == 1 { self.0.remove(0).into() } else { self.0.concat() }
    }
}

impl<T: Into<Bytes>> From<T> for Content {
    fn from(bytes: T) -> Self {
        Self(vec![bytes.into()])
    }
}

//! How messages become bytes.
//!
//! A frame is the length of its body, the protocol's version, and the body.
//! Numbers are little-endian, and whatever varies in size starts with a count.

use std::io;

use super::protocol::VERSION;

pub const HEADER_BYTES: usize = 8;
/// Room for the largest command, with the largest environment.
const MAX_BODY_BYTES: usize = 4 << 20;

/// The version of what is kept on disk, which outlasts any init. The protocol has its own.
const STORED_VERSION: u32 = 1;

/// A value that can cross the socket.
pub trait Wire: Sized {
    fn put(&self, output: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

pub fn encode(message: &impl Wire) -> Vec<u8> {
    let mut body = Vec::new();
    message.put(&mut body);
    let mut frame = Vec::with_capacity(HEADER_BYTES + body.len());
    put_count(body.len(), &mut frame);
    VERSION.put(&mut frame);
    frame.append(&mut body);
    frame
}

/// The size of the frame that starts with `bytes`, as far as they tell.
pub fn frame_size(mut bytes: &[u8]) -> io::Result<usize> {
    match (take_count(&mut bytes), u32::take(&mut bytes)) {
        (_, None) => Ok(HEADER_BYTES),
        (Some(size @ ..=MAX_BODY_BYTES), Some(VERSION)) => Ok(HEADER_BYTES + size),
        (_, Some(VERSION)) => Err(io::ErrorKind::InvalidData.into()),
        (_, Some(_)) => Err(io::ErrorKind::Unsupported.into()),
    }
}

pub fn decode<T: Wire>(frame: &[u8]) -> io::Result<T> {
    let body = frame.get(HEADER_BYTES..frame_size(frame)?);
    body.and_then(|mut body| T::take(&mut body).filter(|_| body.is_empty()))
        .ok_or_else(|| io::ErrorKind::InvalidData.into())
}

pub fn to_stored(value: &impl Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    STORED_VERSION.put(&mut bytes);
    value.put(&mut bytes);
    bytes
}

/// Padding after the value is ignored.
pub fn from_stored<T: Wire>(mut bytes: &[u8]) -> io::Result<T> {
    match u32::take(&mut bytes) {
        Some(STORED_VERSION) => T::take(&mut bytes).ok_or(io::ErrorKind::InvalidData.into()),
        Some(_) => Err(io::ErrorKind::Unsupported.into()),
        None => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn put_count(count: usize, output: &mut Vec<u8>) {
    u32::try_from(count).unwrap_or(u32::MAX).put(output);
}

fn take_count(input: &mut &[u8]) -> Option<usize> {
    u32::take(input)?.try_into().ok()
}

fn put_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    put_count(bytes.len(), output);
    output.extend_from_slice(bytes);
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            fn put(&self, output: &mut Vec<u8>) {
                output.extend(self.to_le_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = input.split_first_chunk()?;
                *input = rest;
                Some(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, i32);

impl Wire for bool {
    fn put(&self, output: &mut Vec<u8>) {
        u8::from(*self).put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl Wire for Box<[u8]> {
    fn put(&self, output: &mut Vec<u8>) {
        put_bytes(self, output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let count = take_count(input)?;
        input.split_off(..count).map(Self::from)
    }
}

impl Wire for String {
    fn put(&self, output: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Box::<[u8]>::take(input)?.into()).ok()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, output: &mut Vec<u8>) {
        self.is_some().put(output);
        if let Some(value) = self {
            value.put(output);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, output: &mut Vec<u8>) {
        put_count(self.len(), output);
        for item in self {
            item.put(output);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        // Grows with what is really there, not with the count that is claimed.
        (0..take_count(input)?).map(|_| T::take(input)).collect()
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, output: &mut Vec<u8>) {
        self.0.put(output);
        self.1.put(output);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

/// Declares a struct whose fields cross the socket in order.
#[macro_export]
macro_rules! record {
    ($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[allow(missing_docs, unreachable_pub, reason = "it is used in private modules too")]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, output: &mut Vec<u8>) {
                $(self.$field.put(output);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?,)* })
            }
        }
    };
}

/// Declares an enum that crosses the socket as a tag and then its fields.
#[macro_export]
macro_rules! choice {
    ($(#[$meta:meta])* enum $name:ident {
        $($(#[$doc:meta])* $tag:literal => $case:ident $({ $($field:ident: $type:ty),* })?,)*
    }) => {
        $(#[$meta])*
        #[allow(missing_docs, unreachable_pub, reason = "it is used in private modules too")]
        pub enum $name { $($(#[$doc])* $case $({ $($field: $type),* })?,)* }

        impl Wire for $name {
            fn put(&self, output: &mut Vec<u8>) {
                match self {$(
                    Self::$case $({ $($field),* })? => {
                        output.push($tag);
                        $($($field.put(output);)*)?
                    }
                )*}
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                match u8::take(input)? {
                    $($tag => Some(Self::$case $({ $($field: Wire::take(input)?),* })?),)*
                    _ => None,
                }
            }
        }
    };
}

pub use crate::{choice, record};

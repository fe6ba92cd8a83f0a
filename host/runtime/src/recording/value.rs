//! Any value of WIT, and its form in a recording.

use std::fmt::{self, Display};

use bstr::ByteSlice;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// Above a listing of 100,000 files, which is the largest answer that the host gives.
const MAX_VALUES: usize = 2_000_000;
const MAX_DEPTH: usize = 32;
const SHOWN_BYTES: usize = 200;
const SHOWN_ITEMS: usize = 16;

/// An argument or a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A `bool`.
    Bool(bool),
    /// A number, a character's code, or the bits of flags.
    Unsigned(u64),
    /// A number that may be negative.
    Signed(i64),
    /// An `f32` or an `f64`.
    Float(f64),
    /// A `string`.
    Text(String),
    /// A `list<u8>`.
    Bytes(Bytes),
    /// Any other list, or a tuple.
    List(Vec<Self>),
    /// Fields, by name.
    Record(Vec<(String, Self)>),
    /// A case of a variant or an enum; `some` or `none`; or `ok` or `err`.
    Case(String, Option<Box<Self>>),
    /// A resource. The number is used again once that has been dropped.
    Handle(u32),
}

impl Value {
    /// A field of a record.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Record(fields) = self else { return None };
        fields.iter().find(|field| field.0 == name).map(|field| &field.1)
    }

    /// Visits each value in it that holds no other.
    pub(super) fn for_each_leaf(&mut self, visit: &mut impl FnMut(&mut Self)) {
        match self {
            Self::List(items) => items.iter_mut().for_each(|item| item.for_each_leaf(visit)),
            Self::Record(fields) => fields.iter_mut().for_each(|it| it.1.for_each_leaf(visit)),
            Self::Case(_, Some(payload)) => payload.for_each_leaf(visit),
            leaf => visit(leaf),
        }
    }

    fn encode(&self, output: &mut Vec<u8>, budget: &mut usize) -> Option<()> {
        *budget = budget.checked_sub(1)?;
        let (tag, number) = match self {
            Self::Bool(value) => (0, u64::from(*value)),
            Self::Unsigned(number) => (1, *number),
            Self::Signed(number) => (2, number.cast_unsigned()),
            Self::Float(number) => (3, number.to_bits()),
            Self::Text(_) => (4, 0),
            Self::Bytes(_) => (5, 0),
            Self::List(items) => (6, items.len() as u64),
            Self::Record(fields) => (7, fields.len() as u64),
            Self::Case(_, payload) => (8, payload.is_some().into()),
            Self::Handle(number) => (9, u64::from(*number)),
        };
        put::<(u8, u64)>(&(tag, number), output)?;
        match self {
            Self::Text(text) => put(text, output),
            Self::Bytes(bytes) => put(&Slice(bytes), output),
            Self::List(items) => items.iter().try_for_each(|item| item.encode(output, budget)),
            Self::Record(fields) => fields.iter().try_for_each(|(name, value)| {
                put(name, output).and_then(|()| value.encode(output, budget))
            }),
            Self::Case(name, payload) => put(name, output)
                .and_then(|()| payload.iter().try_for_each(|it| it.encode(output, budget))),
            _ => Some(()),
        }
    }

    /// By hand, since a derived reader would have no bound on its depth or on what it allocates.
    fn decode(input: &mut &[u8], budget: &mut usize, depth: usize) -> Option<Self> {
        *budget = budget.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
        let mut inner = |input: &mut &[u8]| Self::decode(input, budget, depth + 1);
        let (tag, number): (u8, u64) = take(input)?;
        Some(match tag {
            0 => Self::Bool(number != 0),
            1 => Self::Unsigned(number),
            2 => Self::Signed(number.cast_signed()),
            3 => Self::Float(f64::from_bits(number)),
            4 => Self::Text(take(input)?),
            5 => Self::Bytes(Bytes::copy_from_slice(take(input)?)),
            6 => Self::List((0..number).map(|_| inner(input)).collect::<Option<_>>()?),
            7 => {
                let field = |_| Some((take(input)?, inner(input)?));
                Self::Record((0..number).map(field).collect::<Option<_>>()?)
            }
            8 => Self::Case(
                take(input)?,
                if number == 0 { None } else { Some(inner(input)?.into()) },
            ),
            9 => Self::Handle(number.try_into().ok()?),
            _ => return None,
        })
    }
}

/// Serde would write a plain slice a byte at a time.
struct Slice<'a>(&'a [u8]);

impl Serialize for Slice<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0)
    }
}

fn put<T: Serialize>(value: &T, output: &mut Vec<u8>) -> Option<()> {
    postcard::to_io(value, output).ok().map(drop)
}

fn take<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Option<T> {
    let value;
    (value, *input) = postcard::take_from_bytes(input).ok()?;
    Some(value)
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        let encoded = self.encode(&mut bytes, &mut { MAX_VALUES });
        encoded.ok_or_else(|| ser::Error::custom("too many values"))?;
        to.serialize_bytes(&bytes)
    }
}

impl<'a> Deserialize<'a> for Value {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let decoded = Self::decode(&mut <&[u8]>::deserialize(from)?, &mut { MAX_VALUES }, 0);
        decoded.ok_or_else(|| de::Error::custom("no value"))
    }
}

/// On one line, with control characters escaped and with long parts cut.
impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Unsigned(number) => number.fmt(f),
            Self::Signed(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Text(text) => Excerpt(text.as_bytes(), 0).fmt(f),
            Self::Bytes(bytes) => Excerpt(bytes, 0).fmt(f),
            Self::List(items) => write_items(f, ["[", "]"], items, |f, item| item.fmt(f)),
            Self::Record(fields) => write_items(f, ["{", "}"], fields, |f, (name, value)| {
                write!(f, "{}: {value}", Name(name))
            }),
            Self::Case(name, None) => Name(name).fmt(f),
            Self::Case(name, Some(payload)) => write!(f, "{}({payload})", Name(name)),
            Self::Handle(number) => write!(f, "#{number}"),
        }
    }
}

/// A name from a recording, which could hold anything.
pub(super) struct Name<'a>(pub(super) &'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().take(SHOWN_BYTES).try_for_each(|it| it.escape_debug().fmt(f))
    }
}

/// Text or bytes in quotes, from an offset on.
pub(super) struct Excerpt<'a>(pub(super) &'a [u8], pub(super) usize);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, rest) = self.0.split_at(self.1.min(self.0.len()));
        let (shown, after) = rest.split_at(rest.len().min(SHOWN_BYTES));
        write!(f, "{}{:?}", if before.is_empty() { "" } else { "…" }, shown.as_bstr())?;
        if after.is_empty() { Ok(()) } else { write!(f, "… ({} bytes)", self.0.len()) }
    }
}

fn write_items<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [&str; 2],
    items: &[T],
    write: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.iter().take(SHOWN_ITEMS).enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        write(f, item)?;
    }
    if items.len() > SHOWN_ITEMS {
        write!(f, ", … ({} in all)", items.len())?;
    }
    f.write_str(close)
}

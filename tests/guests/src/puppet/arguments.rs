//! Arguments for any function, laid out by the canonical ABI.

use serde_json::Value;
use wit_parser::{Type, TypeDefKind};

use super::{FILLER, FILLER_BYTES, INPUT, ZEROS, ZEROS_BYTES};
use crate::{Operation, WIT};

/// Room for the index, the filler's length and 16 arguments.
const HEADER_BYTES: usize = 8 * 17;

/// What the arguments are like, but for handles.
#[derive(Clone, Copy, Debug)]
pub enum Manner<'a> {
    /// Each string is this, each number 1, each flag off, and each list has one item.
    Saying(&'a str),
    /// Likewise, but each list of strings is this, and other strings are `.`.
    Listing(&'a [&'a str]),
    /// Each string, list, option and number is empty or zero.
    Empty,
    /// Each string is this, and each number and flag is as large as it can be.
    Extreme(&'a str),
    /// Each string is 17 MiB, and each list holds 1,000 times the same one.
    Huge,
    /// Each string is this, and each list has 4 MiB of empty items.
    Crowded(&'a str),
}

/// One call, as the input of the puppet's tool.
pub struct Arguments<'a> {
    manner: Manner<'a>,
    handles: std::slice::Iter<'a, u32>,
    bytes: Vec<u8>,
}

/// Where a value is in its type, its size, and its bits. In order, these are the flat form too.
type Scalar = (usize, usize, u64);

impl<'a> Arguments<'a> {
    /// `handles` are for [`Operation::handles`].
    pub fn of(operation: &Operation, handles: &'a [u32], manner: Manner<'a>) -> Value {
        let mut this = Self { manner, handles: handles.iter(), bytes: vec![0; HEADER_BYTES] };
        let filled = if matches!(manner, Manner::Huge) { FILLER_BYTES } else { 0 };
        let mut flat = vec![operation.index as u64 | u64::from(filled) << 32];
        for parameter in &operation.function.params {
            flat.extend(this.lower(parameter.ty, 0).into_iter().map(|(_, _, bits)| bits));
        }
        this.bytes.splice(..8 * flat.len(), flat.into_iter().flat_map(u64::to_le_bytes));
        let halves = this.bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        halves.map(|half| char::from(b'a' + half)).collect::<String>().into()
    }

    /// The handle in what the tool returned for an operation that [gives](Operation::gives) one.
    pub fn handle_in(result: &Value, offset: usize) -> Option<u32> {
        let letters = result.as_str()?.as_bytes().chunks(2).skip(offset).take(4);
        let bytes = letters.map(|pair| u32::from((pair[0] - b'a') << 4 | (pair[1] - b'a')));
        Some(bytes.rev().fold(0, |handle, byte| handle << 8 | byte)).filter(|handle| *handle != 0)
    }

    fn lower(&mut self, ty: Type, at: usize) -> Vec<Scalar> {
        let size = WIT.sizes.size(&ty).size_wasm32();
        let (is_empty, is_extreme) =
            (matches!(self.manner, Manner::Empty), matches!(self.manner, Manner::Extreme(_)));
        let bits = match (ty, WIT.kind(ty)) {
            (Type::String, _) => return self.list(Type::U8, at),
            (_, Some(TypeDefKind::List(item))) => return self.list(*item, at),
            (_, Some(TypeDefKind::Record(it))) => {
                return self.fields(&it.fields.iter().map(|it| it.ty).collect::<Vec<_>>(), at);
            }
            (_, Some(TypeDefKind::Tuple(it))) => return self.fields(&it.types, at),
            (_, Some(TypeDefKind::Option(inner))) => {
                let payload = self.lower(*inner, at + WIT.payload_offset(ty));
                return [vec![(at, 1, (!is_empty).into())], payload].concat();
            }
            (_, Some(TypeDefKind::Handle(_) | TypeDefKind::Resource)) => {
                self.handles.next().copied().unwrap_or(1).into()
            }
            (_, Some(TypeDefKind::Enum(it))) if is_extreme => it.cases.len() as u64 - 1,
            (_, Some(TypeDefKind::Enum(_))) => 0,
            (_, Some(other)) => panic!("the puppet cannot yet pass a {}", other.as_str()),
            (Type::Bool, _) => is_extreme.into(),
            (Type::S32, _) if is_extreme => 1 << 31,
            _ if is_extreme => u64::MAX >> (64 - 8 * size),
            _ => (!is_empty).into(),
        };
        vec![(at, size, bits)]
    }

    fn fields(&mut self, types: &[Type], at: usize) -> Vec<Scalar> {
        let fields = WIT.sizes.field_offsets(types).into_iter();
        fields.flat_map(|(offset, ty)| self.lower(*ty, at + offset.size_wasm32())).collect()
    }

    fn list(&mut self, item: Type, at: usize) -> Vec<Scalar> {
        let size = WIT.sizes.size(&item).size_wasm32();
        let (address, count) = match (self.manner, item) {
            (Manner::Empty, _) => (ZEROS.into(), 0),
            (Manner::Huge, Type::U8) => (FILLER.into(), FILLER_BYTES as usize),
            (Manner::Saying(text) | Manner::Extreme(text) | Manner::Crowded(text), Type::U8) => {
                (self.store(text.as_bytes()), text.len())
            }
            (Manner::Listing(_), Type::U8) => (self.store(b"."), 1),
            (Manner::Listing(words), Type::String) => {
                let place = |word: &&str| self.store(word.as_bytes()) | (word.len() as u64) << 32;
                let places: Vec<_> = words.iter().map(place).flat_map(u64::to_le_bytes).collect();
                (self.store(&places), words.len())
            }
            (Manner::Crowded(_), _) => (ZEROS.into(), ZEROS_BYTES as usize / size),
            (manner, _) => {
                let mut bytes = vec![0; size];
                for (offset, size, bits) in self.lower(item, 0) {
                    bytes[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
                }
                let count = if matches!(manner, Manner::Huge) { 1000 } else { 1 };
                (self.store(&bytes.repeat(count)), count)
            }
        };
        vec![(at, 4, address), (at + 4, 4, count as u64)]
    }

    fn store(&mut self, bytes: &[u8]) -> u64 {
        let start = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        u64::from(INPUT) + start as u64
    }
}

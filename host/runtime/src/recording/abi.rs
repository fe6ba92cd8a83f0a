//! Moves values of any type into and out of a component, by the canonical ABI.
//!
//! Wasmtime's own dynamic `Val` would take dozens of bytes for each byte of a file. So this
//! implements the traits behind its typed functions, as its derive macros do.

#![expect(unsafe_code, reason = "Wasmtime's traits for values are unsafe to implement")]

use std::mem::MaybeUninit;

use wasmtime::{
    Result, ValRaw, bail,
    component::{
        __internal::{
            CanonicalAbiInfo, ComponentTypes, InstanceType, InterfaceType as Type, LiftContext,
            LowerContext,
        },
        ComponentNamedList, ComponentType, Lift, Lower,
    },
    format_err,
};

use super::Value;

/// The only field of the record that the forwarder has in place of a handle.
pub(super) const HANDLE_FIELD: &str = "forwarded-handle";

/// A function's arguments or results, as a list, which take up to `FLAT` core values.
pub(super) struct Values<const FLAT: usize>(pub(super) Value);

// SAFETY: the functions below follow the type that they are given, and check every access.
unsafe impl<const FLAT: usize> ComponentType for Values<FLAT> {
    type Lower = [ValRaw; FLAT];
    /// Wasmtime looks at it only for the forwarder's result, which is a list.
    const ABI: CanonicalAbiInfo = CanonicalAbiInfo::POINTER_PAIR;

    fn typecheck(_: &Type, _: &InstanceType<'_>) -> Result<()> {
        Ok(())
    }
}

// SAFETY: its type is always a tuple.
unsafe impl<const FLAT: usize> ComponentNamedList for Values<FLAT> {}

// SAFETY: as for `ComponentType`.
unsafe impl<const FLAT: usize> Lift for Values<FLAT> {
    fn linear_lift_from_flat(
        cx: &mut LiftContext<'_>,
        ty: Type,
        flat: &Self::Lower,
    ) -> Result<Self> {
        lift(cx, ty, &mut Place::Flat(&mut { *flat }, 0)).map(Self)
    }

    fn linear_lift_from_memory(cx: &mut LiftContext<'_>, ty: Type, bytes: &[u8]) -> Result<Self> {
        let offset = bytes.as_ptr().addr().wrapping_sub(cx.memory().as_ptr().addr());
        lift(cx, ty, &mut Place::Memory(offset)).map(Self)
    }
}

// SAFETY: as for `ComponentType`, and all of `flat` is written.
unsafe impl<const FLAT: usize> Lower for Values<FLAT> {
    fn linear_lower_to_flat<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: Type,
        flat: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        lower(cx, ty, &self.0, &mut Place::Flat(flat.write([ValRaw::u64(0); FLAT]), 0))
    }

    fn linear_lower_to_memory<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: Type,
        at: usize,
    ) -> Result<()> {
        lower(cx, ty, &self.0, &mut Place::Memory(at))
    }
}

/// Where the next value is: among the core values of a call, or in memory.
enum Place<'a> {
    Flat(&'a mut [ValRaw], usize),
    Memory(usize),
}

impl Place<'_> {
    /// The place of the next value, which this then leaves behind.
    fn next(&mut self, abi: &CanonicalAbiInfo) -> Place<'_> {
        match self {
            Self::Flat(values, at) => {
                let start = *at;
                *at += abi.flat_count.map_or(0, usize::from);
                Place::Flat(values, start)
            }
            Self::Memory(at) => {
                let start = at.next_multiple_of(abi.align32 as usize);
                *at = start + abi.size32 as usize;
                Place::Memory(start)
            }
        }
    }

    fn read(&mut self, cx: &LiftContext<'_>, size: usize) -> Result<u64> {
        let bits = match self {
            Self::Flat(values, at) => values.get(*at).map(|value| match size {
                8 => value.get_u64(),
                _ => u64::from(value.get_u32()) & (u64::MAX >> (64 - 8 * size)),
            }),
            Self::Memory(at) => (cx.memory().get(*at..*at + size))
                .map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))),
        };
        self.skip(size);
        bits.ok_or_else(out_of_bounds)
    }

    fn write<T>(&mut self, cx: &mut LowerContext<'_, T>, size: usize, bits: u64) -> Result<()> {
        let written = match self {
            Self::Flat(values, at) => {
                let bits = if size == 8 { bits } else { bits & u64::from(u32::MAX) };
                values.get_mut(*at).map(|value| *value = ValRaw::u64(bits))
            }
            Self::Memory(at) => (cx.as_slice_mut().get_mut(*at..*at + size)).map(|room| {
                room.iter_mut().zip(bits.to_le_bytes()).for_each(|(to, byte)| *to = byte);
            }),
        };
        self.skip(size);
        written.ok_or_else(out_of_bounds)
    }

    fn skip(&mut self, size: usize) {
        match self {
            Self::Flat(_, at) => *at += 1,
            Self::Memory(at) => *at += size,
        }
    }

    /// From the end of a variant's discriminant to its payload.
    fn align(&mut self, abi: &CanonicalAbiInfo) {
        if let Self::Memory(at) = self {
            *at = at.next_multiple_of(abi.align32 as usize);
        }
    }
}

/// The types that hold others, with those that differ only in name taken together.
enum Shape<'a> {
    List(Type),
    Tuple(&'a [Type]),
    Record(Vec<(&'a str, Type)>),
    Cases(Vec<(&'a str, Option<Type>)>),
    ForwardedHandle,
    Plain,
}

fn shape(types: &ComponentTypes, ty: Type) -> Shape<'_> {
    match ty {
        Type::List(list) if types[list].element != Type::U8 => Shape::List(types[list].element),
        Type::Tuple(tuple) => Shape::Tuple(&types[tuple].types),
        Type::Record(record) => match &*types[record].fields {
            [only] if only.name == HANDLE_FIELD => Shape::ForwardedHandle,
            fields => Shape::Record(fields.iter().map(|it| (&*it.name, it.ty)).collect()),
        },
        Type::Variant(it) => {
            Shape::Cases(types[it].cases.iter().map(|(name, ty)| (&**name, *ty)).collect())
        }
        Type::Enum(it) => {
            Shape::Cases(types[it].names.iter().map(|name| (&**name, None)).collect())
        }
        Type::Option(it) => Shape::Cases(vec![("none", None), ("some", Some(types[it].ty))]),
        Type::Result(it) => Shape::Cases(vec![("ok", types[it].ok), ("err", types[it].err)]),
        _ => Shape::Plain,
    }
}

fn discriminant_size(cases: usize) -> usize {
    if cases <= 256 { 1 } else { 2 }
}

#[expect(clippy::cast_possible_truncation, reason = "only as many bytes were read")]
fn lift(cx: &mut LiftContext<'_>, ty: Type, place: &mut Place<'_>) -> Result<Value> {
    let types = cx.types;
    let abi = types.canonical_abi(&ty);
    let (place, size) = (&mut place.next(abi), abi.size32 as usize);
    Ok(match (shape(types, ty), ty) {
        (Shape::List(item), _) => {
            let (start, count) = (place.read(cx, 4)? as usize, place.read(cx, 4)? as usize);
            cx.consume_fuel_array(count, size_of::<Value>())?;
            let items = &mut Place::Memory(start);
            Value::List((0..count).map(|_| lift(cx, item, items)).collect::<Result<_>>()?)
        }
        (Shape::Tuple(items), _) => {
            Value::List(items.iter().map(|&item| lift(cx, item, place)).collect::<Result<_>>()?)
        }
        (Shape::Record(fields), _) => {
            let field = |(name, ty): (&str, Type)| Ok((name.into(), lift(cx, ty, place)?));
            Value::Record(fields.into_iter().map(field).collect::<Result<_>>()?)
        }
        (Shape::Cases(cases), _) => {
            let case = cases.get(place.read(cx, discriminant_size(cases.len()))? as usize);
            let &(name, payload) = case.ok_or_else(|| format_err!("unexpected discriminant"))?;
            place.align(abi);
            Value::Case(
                name.into(),
                payload.map(|ty| lift(cx, ty, place).map(Box::new)).transpose()?,
            )
        }
        (Shape::ForwardedHandle, _) => Value::Handle(place.read(cx, 4)? as u32),
        (_, Type::String | Type::List(_)) => {
            let pair = [place.read(cx, 4)?, place.read(cx, 4)?].map(ValRaw::u64);
            match ty {
                Type::String => Value::Text(String::linear_lift_from_flat(cx, ty, &pair)?),
                _ => Value::Bytes(Vec::<u8>::linear_lift_from_flat(cx, ty, &pair)?.into()),
            }
        }
        (_, Type::Own(table)) => {
            let index = place.read(cx, 4)? as u32;
            Value::Handle(cx.guest_resource_lift_own(table, index)?.0)
        }
        (_, Type::Borrow(table)) => {
            let index = place.read(cx, 4)? as u32;
            Value::Handle(cx.guest_resource_lift_borrow(table, index)?)
        }
        (_, Type::Bool) => Value::Bool(place.read(cx, 1)? != 0),
        (_, Type::S8 | Type::S16 | Type::S32 | Type::S64) => {
            let unused = 64 - 8 * size;
            Value::Signed((place.read(cx, size)? << unused).cast_signed() >> unused)
        }
        (_, Type::Float32) => Value::Float(f32::from_bits(place.read(cx, 4)? as u32).into()),
        (_, Type::Float64) => Value::Float(f64::from_bits(place.read(cx, 8)?)),
        (_, Type::U8 | Type::U16 | Type::U32 | Type::U64 | Type::Char | Type::Flags(_)) => {
            Value::Unsigned(place.read(cx, size)?)
        }
        _ => bail!("a value of this type cannot be recorded"),
    })
}

/// The value may come from a recording, and so be of any other type.
fn lower<T>(
    cx: &mut LowerContext<'_, T>,
    ty: Type,
    value: &Value,
    place: &mut Place<'_>,
) -> Result<()> {
    let types = cx.types;
    let abi = types.canonical_abi(&ty);
    let (place, size) = (&mut place.next(abi), abi.size32 as usize);
    let bits = match (shape(types, ty), ty, value) {
        (Shape::List(item), _, Value::List(items)) => {
            let layout = types.canonical_abi(&item);
            let start = cx.realloc(0, 0, layout.align32, items.len() * layout.size32 as usize)?;
            let room = &mut Place::Memory(start);
            items.iter().try_for_each(|value| lower(cx, item, value, room))?;
            return [start, items.len()].iter().try_for_each(|&it| place.write(cx, 4, it as u64));
        }
        (Shape::Tuple(items), _, Value::List(values)) if items.len() == values.len() => {
            return items
                .iter()
                .zip(values)
                .try_for_each(|(&ty, value)| lower(cx, ty, value, place));
        }
        (Shape::Record(fields), _, Value::Record(_)) => {
            return fields.into_iter().try_for_each(|(name, ty)| {
                lower(cx, ty, value.field(name).ok_or(WrongType)?, place)
            });
        }
        (Shape::Cases(cases), _, Value::Case(name, payload)) => {
            let (index, case) = (0..).zip(&cases).find(|it| it.1.0 == name).ok_or(WrongType)?;
            place.write(cx, discriminant_size(cases.len()), index)?;
            place.align(abi);
            let Some(ty) = case.1 else { return Ok(()) };
            return lower(cx, ty, payload.as_ref().ok_or(WrongType)?, place);
        }
        (Shape::Plain, Type::String, Value::Text(text)) => {
            return lower_pair(cx, ty, &**text, place);
        }
        (Shape::Plain, Type::List(_), Value::Bytes(bytes)) => {
            return lower_pair(cx, ty, &**bytes, place);
        }
        (Shape::ForwardedHandle, _, Value::Handle(number)) => (*number).into(),
        (_, Type::Own(table), Value::Handle(number)) => {
            cx.guest_resource_lower_own(table, *number)?.into()
        }
        (_, Type::Bool, Value::Bool(value)) => (*value).into(),
        (_, Type::S8 | Type::S16 | Type::S32 | Type::S64, Value::Signed(number)) => {
            number.cast_unsigned()
        }
        #[expect(clippy::cast_possible_truncation, reason = "it was an `f32`")]
        (_, Type::Float32, Value::Float(number)) => (*number as f32).to_bits().into(),
        (_, Type::Float64, Value::Float(number)) => number.to_bits(),
        (
            _,
            Type::U8 | Type::U16 | Type::U32 | Type::U64 | Type::Char | Type::Flags(_),
            Value::Unsigned(number),
        ) => *number,
        _ => return Err(WrongType.into()),
    };
    place.write(cx, size, bits)
}

/// Text or bytes, which Wasmtime copies in one piece.
fn lower_pair<T>(
    cx: &mut LowerContext<'_, T>,
    ty: Type,
    value: &(impl Lower<Lower = [ValRaw; 2]> + ?Sized),
    place: &mut Place<'_>,
) -> Result<()> {
    let mut pair = MaybeUninit::new([ValRaw::u64(0); 2]);
    value.linear_lower_to_flat(cx, ty, &mut pair)?;
    // SAFETY: it was initialised above.
    unsafe { pair.assume_init() }.iter().try_for_each(|it| place.write(cx, 4, it.get_u32().into()))
}

#[derive(Debug, thiserror::Error)]
#[error("a recorded answer is not of the type that the plugin expects")]
struct WrongType;

fn out_of_bounds() -> wasmtime::Error {
    format_err!("pointer out of bounds of memory")
}

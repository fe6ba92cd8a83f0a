//! Sizes and durations as people write them.

use std::{fmt, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use toml::Value;

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
const MAX_DURATION: Duration = Duration::from_hours(365 * 24);

/// A number of bytes, shown in the largest unit that divides it.
pub(crate) struct Size(pub(crate) u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scales = UNITS.iter().zip((0..).step_by(10));
        let exact = scales.filter(|&(_, shift)| self.0.trailing_zeros() >= shift).last();
        let (unit, shift) = exact.unwrap_or((&"B", 0));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

/// Reads a size as a policy does, in bytes. It needs a unit.
///
/// `256MiB`, `256 mb` and `256M` are the same size, as they are to Docker.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let binary = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" => "b".into(),
        prefix => format!("{prefix}ib"),
    };
    Some(format!("{number}{binary}").parse::<bytesize::ByteSize>().ok()?.0)
}

pub(super) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    with_unit(deserializer, "a size with its unit, such as \"256MiB\"", parse_size)
}

pub(super) fn mib<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    match u32::try_from(size(deserializer)? >> 20) {
        Ok(mib @ 1..) => Ok(Some(mib)),
        _ => Err(D::Error::custom("a sandbox's size must be from 1MiB to 4,095TiB")),
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let expected =
        "a time with its unit, above zero and at most a year, such as \"90s\" or \"10m\"";
    with_unit(deserializer, expected, |text| {
        humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= MAX_DURATION)
    })
}

pub(super) fn some_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

/// A bare number is refused: it could mean bytes or MiB, seconds or milliseconds.
fn with_unit<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    // In lower case, `10M` is minutes and not months.
    let parsed = value.as_str().and_then(|text| parse(&text.trim().to_lowercase()));
    parsed.ok_or_else(|| D::Error::custom(format!("{:.100} is not {expected}", value.to_string())))
}

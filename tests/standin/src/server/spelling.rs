//! Small parts of answers.

use std::iter;

use chrono::{DateTime, SecondsFormat, Utc};

/// Drops an object's fields whose values are `unwanted`.
pub(crate) fn without(
    mut object: serde_json::Value,
    unwanted: impl Fn(&serde_json::Value) -> bool,
) -> serde_json::Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !unwanted(value));
    }
    object
}

pub(crate) fn timestamp(time: impl Into<DateTime<Utc>>) -> String {
    time.into().to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// Lower-case letters and digits.
pub(crate) fn random_name(length: usize) -> String {
    iter::repeat_with(|| fastrand::digit(36)).take(length).collect()
}

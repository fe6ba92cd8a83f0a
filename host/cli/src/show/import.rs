//! One call that a plugin made to the host.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use sandplug::recording::Value;

use super::{
    entry::{Entry, Status},
    outcomes::{bytes_of, error_of, fail, text_of, unwrapped},
    text::clock,
};

pub(super) struct Import<'a> {
    pub(super) interface: &'a str,
    /// Such as `[method]filesystem.read`.
    pub(super) name: &'a str,
    pub(super) arguments: &'a Value,
    pub(super) result: Option<&'a Value>,
    pub(super) at: Duration,
    pub(super) took: Duration,
    pub(super) is_ambient: bool,
    pub(super) is_redacted: bool,
}

impl Import<'_> {
    /// Such as `files`.
    pub(super) fn area(&self) -> &str {
        self.interface.strip_prefix("sandplug:host/").unwrap_or(self.interface)
    }

    /// Such as `filesystem` and `read`.
    pub(super) fn resource_and_verb(&self) -> (&str, &str) {
        let name = self.name.split_once(']').map_or(self.name, |parts| parts.1);
        name.split_once('.').unwrap_or(("", name))
    }

    pub(super) fn answer(&self) -> Option<&Value> {
        if let Value::List(values) = self.result? { values.first() } else { None }
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &(String, Value)> {
        if let Value::Record(fields) = self.arguments { fields.iter() } else { [].iter() }
    }

    pub(super) fn text(&self, name: &str) -> &str {
        text_of(self.arguments.field(name))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.result.is_none() || self.answer().and_then(error_of).is_some()
    }

    pub(super) fn found_nothing(&self) -> bool {
        matches!(self.answer().map(unwrapped), Some(Value::List(items)) if items.is_empty())
            || text_of(self.answer()) == "none"
    }

    pub(super) fn entry(&self, kind: &str, title: impl Display) -> Entry {
        Entry { is_redacted: self.is_redacted, ..Entry::new(clock(self.at), kind, title) }
    }

    pub(super) fn add_failure(&self, entry: &mut Entry) {
        match self.answer().and_then(error_of) {
            Some(error) => fail(entry, error),
            None => entry.end(Status::Failed, "the host stopped the plugin"),
        }
    }

    pub(super) fn attach_arguments(&self, entry: &mut Entry, label: &'static str) {
        for (_, value) in self.fields().filter(|it| matches!(unwrapped(&it.1), Value::Bytes(_))) {
            entry.attach(label, bytes_of(Some(value)));
        }
    }
}

/// The verb and the arguments, without handles, contents and bounds.
impl Display for Import<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource_and_verb().1)?;
        self.fields().try_for_each(|(name, value)| match unwrapped(value) {
            Value::Handle(_) | Value::Bytes(_) => Ok(()),
            _ if name == "max-bytes" || name == "wait-millis" => Ok(()),
            text @ Value::Text(_) => write!(f, " {text}"),
            other => write!(f, " {name}={other}"),
        })
    }
}

//! What the handles in a recording stand for.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use sandplug::recording::Value;

use super::{
    entry::Entry,
    text::clock,
    timeline::{Row, Timeline},
};

/// Drops are not recorded, so these bound what a damaged or made-up recording can make us hold.
const MAX_HANDLES: usize = 8192;
const MAX_DRAFT_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
pub(super) struct Resource {
    /// Which sandbox it is in.
    pub(super) place: String,
    pub(super) role: Role,
}

#[derive(Clone, Default)]
pub(super) enum Role {
    #[default]
    Other,
    /// It leads to something that goes on, whose row gets all that is done with it.
    Activity(Rc<RefCell<Activity>>),
    /// The plugin's own stdout or stderr.
    Stdio(&'static str),
}

/// A process, a cell, a request, or a file that is open.
pub(super) struct Activity {
    pub(super) row: Row,
    pub(super) started_at: Duration,
    pub(super) kind: String,
    pub(super) title: String,
    /// Of a request: its method, scheme, authority and path.
    pub(super) address: [String; 4],
}

impl Activity {
    /// Goes on in a new row if its own has been written.
    pub(super) fn row(&mut self, now: Duration, timeline: &mut Timeline) -> Row {
        if !timeline.holds(self.row) {
            let title = format_args!("(continued) {}", self.title);
            self.row = timeline.add(Entry::new(clock(now), &self.kind, title));
        }
        self.row
    }
}

#[derive(Default)]
pub(super) struct Handles {
    resources: BTreeMap<u32, Resource>,
    /// Commands and options that are being put together, as the start of the row that uses them.
    drafts: BTreeMap<u32, Entry>,
    draft_bytes: usize,
}

impl Handles {
    pub(super) fn get(&self, handle: u32) -> Option<&Resource> {
        self.resources.get(&handle)
    }

    pub(super) fn insert(&mut self, handle: u32, resource: Resource) {
        self.take_draft(handle);
        if self.resources.len() >= MAX_HANDLES {
            self.resources.pop_last();
        }
        self.resources.insert(handle, resource);
    }

    pub(super) fn take_draft(&mut self, handle: u32) -> Option<Entry> {
        self.drafts.remove(&handle).inspect(|draft| self.draft_bytes -= draft.bytes())
    }

    pub(super) fn put_draft(&mut self, handle: u32, draft: Entry) {
        self.take_draft(handle);
        while self.draft_bytes > MAX_DRAFT_BYTES
            && let Some((_, dropped)) = self.drafts.pop_first()
        {
            self.draft_bytes -= dropped.bytes();
        }
        self.draft_bytes += draft.bytes();
        self.drafts.insert(handle, draft);
    }
}

/// Every handle in a value. The reader has bounded its depth.
pub(super) fn handles_in(value: &Value) -> Vec<u32> {
    match value {
        Value::Handle(handle) => vec![*handle],
        Value::List(items) => items.iter().flat_map(handles_in).collect(),
        Value::Record(fields) => fields.iter().flat_map(|field| handles_in(&field.1)).collect(),
        Value::Case(_, Some(payload)) => handles_in(payload),
        _ => Vec::new(),
    }
}

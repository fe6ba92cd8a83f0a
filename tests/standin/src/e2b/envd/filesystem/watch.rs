//! Watching a folder, as a stream or by polling.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sandplug_sandbox::{Change, ChangeKind, ChangeStream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

use super::{Request, entry};
use crate::{
    e2b::{
        envd::{
            Envd, Feature,
            connect::{Code, Messages, RpcError, encode, proto},
            go,
        },
        random_name,
    },
    server::lock,
};

pub(super) type Events = BoxStream<'static, Result<Value, RpcError>>;

pub(super) async fn start(
    envd: &Arc<Envd>,
    folder: String,
    request: &Request,
) -> Result<Events, RpcError> {
    let failed = |failure| Code::Internal.because(format!("watcher error: {failure}"));
    let recursive = request.recursive && envd.has(Feature::RecursiveWatch);
    let with_entry = request.include_entry && envd.has(Feature::WatchEntries);
    if recursive && envd.guest.agent.describe(&folder).await.is_ok_and(|it| !it.target.is_empty()) {
        return Err(Code::Internal.because(format!("error adding path {folder}: not a directory")));
    }
    let changes = envd.guest.watch(&folder, recursive).await.map_err(failed)?;
    let changes = if recursive { with_recursive_faults(changes) } else { changes };
    let envd = Arc::clone(envd);
    let events = changes.map_err(failed).and_then(move |change| {
        let (envd, path) = (Arc::clone(&envd), go::join(&folder, &change.path));
        async move {
            let gone = matches!(change.kind, ChangeKind::Removed | ChangeKind::Renamed);
            let wanted = with_entry && !gone;
            event(&change, if wanted { entry::describe(&envd, &path).await.ok() } else { None })
        }
    });
    Ok(events.boxed())
}

/// After a move, envd renames every watched path that merely starts with the old name. And its
/// watcher deadlocks when many are removed: in most runs, and here always.
fn with_recursive_faults(changes: ChangeStream) -> ChangeStream {
    const REMOVALS_BEFORE_DEADLOCK: u32 = 10;
    let (mut removals, mut old, mut new) = (0, None::<String>, None::<String>);
    let misname = move |mut change: Change| {
        match (change.kind, &old, &new) {
            (ChangeKind::Renamed, ..) => (old, new) = (Some(change.path.clone()), None),
            (ChangeKind::Created, Some(_), None) => new = Some(change.path.clone()),
            (_, Some(old), Some(new))
                if change.path.starts_with(old) && change.path.contains('/') =>
            {
                change.path = change.path.replacen(old, new, 1);
            }
            _ => {}
        }
        change
    };
    let is_alive = move |change: &Change| {
        removals += u32::from(change.kind == ChangeKind::Removed);
        std::future::ready(removals < REMOVALS_BEFORE_DEADLOCK)
    };
    changes.map_ok(misname).try_filter(is_alive).boxed()
}

fn event(change: &Change, entry: Option<Value>) -> Result<Value, RpcError> {
    let kind = match change.kind {
        ChangeKind::Created => "EVENT_TYPE_CREATE",
        ChangeKind::Written => "EVENT_TYPE_WRITE",
        ChangeKind::Removed => "EVENT_TYPE_REMOVE",
        ChangeKind::Renamed => "EVENT_TYPE_RENAME",
        ChangeKind::Attributes => "EVENT_TYPE_CHMOD",
        ChangeKind::Overflow => {
            return Err(Code::Internal.because("watcher error: fsnotify: queue or buffer overflow"));
        }
    };
    Ok(proto(json!({ "name": change.path, "type": kind, "entry": entry.unwrap_or_default() })))
}

pub(super) fn messages(events: Events) -> Messages {
    let events = events.map_ok(|event| json!({ "filesystem": event }));
    stream::iter([Ok(json!({ "start": {} }))]).chain(events).map_ok(|it| encode(&it)).boxed()
}

/// A sandbox's polling watchers, by id. Like envd's, they buffer without limit.
#[derive(Default)]
pub(in crate::e2b) struct Watchers(Mutex<HashMap<String, Watcher>>);

struct Watcher {
    events: mpsc::UnboundedReceiver<Result<Value, RpcError>>,
    _stop: DropGuard,
}

impl Watchers {
    pub(super) fn add(&self, envd: &Envd, events: Events) -> Value {
        let (id, stop) = (format!("w{}", random_name(20)), envd.ending.child_token());
        let (sender, receiver) = mpsc::unbounded_channel();
        let collect = events.for_each(move |event| {
            let _ = sender.send(event);
            std::future::ready(())
        });
        tokio::spawn(stop.clone().run_until_cancelled_owned(collect));
        lock(&self.0).insert(id.clone(), Watcher { events: receiver, _stop: stop.drop_guard() });
        json!({ "watcherId": id })
    }

    pub(super) fn drain(&self, id: &str) -> Result<Value, RpcError> {
        let mut watchers = lock(&self.0);
        let watcher = watchers.get_mut(id).ok_or_else(|| missing(id))?;
        let events = std::iter::from_fn(|| watcher.events.try_recv().ok());
        Ok(json!({ "events": events.collect::<Result<Value, _>>()? }))
    }

    pub(super) fn remove(&self, id: &str) -> Result<Value, RpcError> {
        lock(&self.0).remove(id).map(|_| json!({})).ok_or_else(|| missing(id))
    }
}

fn missing(id: &str) -> RpcError {
    Code::NotFound.because(format!("watcher with id {id} not found"))
}

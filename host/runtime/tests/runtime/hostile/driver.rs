//! Drives the puppet, and finds it the handles that a call needs.

use std::{collections::HashMap, time::Duration};

use futures::{FutureExt, future::LocalBoxFuture};
use sandplug::{Error, Instance};
use sandplug_test_guests::{Arguments, Manner, Operation, WIT};
use serde_json::Value;

/// A program that ends by itself, and the name of everything that is granted.
pub(super) const WORD: &str = "cat";
/// Long enough to reach the provider. A call may ask to wait for 49 days.
const ATTENTION: Duration = Duration::from_millis(250);
const FORGED: u32 = 999;
/// It answers the first request, and no other.
const LANGUAGE_SERVER: &str =
    r#"printf 'Content-Length: 20\r\n\r\n{"id":1,"result":{}}'; cat >/dev/null"#;

pub(super) struct Puppet {
    pub(super) instance: Instance,
    /// What is only ever borrowed is made once.
    held: HashMap<String, u32>,
}

impl Puppet {
    pub(super) fn new(instance: Instance) -> Self {
        Self { instance, held: HashMap::new() }
    }

    /// Makes a call, and waits for its end.
    pub(super) async fn pull(
        &mut self,
        operation: &Operation,
        handles: &[u32],
        manner: Manner<'_>,
    ) -> Result<Value, Error> {
        let outcome = self.instance.call("pull", Arguments::of(operation, handles, manner)).await;
        self.note(operation, outcome)
    }

    /// Makes a call, and cancels it if it waits.
    pub(super) async fn tug(
        &mut self,
        operation: &Operation,
        handles: &[u32],
        manner: Manner<'_>,
    ) -> Result<Value, Error> {
        let input = Arguments::of(operation, handles, manner);
        let outcome = self.instance.call_until("pull", input, tokio::time::sleep(ATTENTION)).await;
        self.note(operation, outcome)
    }

    fn note(
        &mut self,
        operation: &Operation,
        outcome: Result<Value, Error>,
    ) -> Result<Value, Error> {
        assert!(!matches!(outcome, Err(Error::Ended)), "{} ended the instance", operation.name);
        if outcome.as_ref().is_err_and(Error::was_reset) {
            self.held.clear();
        }
        outcome
    }

    /// Those that the policy lets it have. The rest are made up.
    pub(super) async fn handles_for(&mut self, operation: &Operation) -> Vec<u32> {
        let mut handles = Vec::new();
        for (resource, is_taken) in &operation.handles {
            handles.push(self.obtain(resource, *is_taken).await.unwrap_or(FORGED));
        }
        handles
    }

    pub(super) fn is_forged(handles: &[u32]) -> bool {
        handles.contains(&FORGED)
    }

    pub(super) fn holds(&self, resource: &str) -> Option<u32> {
        self.held.get(resource).copied()
    }

    pub(super) fn keep_only(&mut self, resource: &str) {
        self.held.retain(|name, _| name == resource);
    }

    fn obtain<'a>(
        &'a mut self,
        resource: &'a str,
        is_taken: bool,
    ) -> LocalBoxFuture<'a, Option<u32>> {
        async move {
            if let Some(handle) = self.held.get(resource).copied() {
                self.held.retain(|name, _| !is_taken || name != resource);
                return Some(handle);
            }
            let maker = WIT.operation(maker_of(resource));
            let handles = self.handles_for(maker).await;
            if Self::is_forged(&handles) {
                return None;
            }
            if resource == "reader" {
                let write = WIT.operation("files.filesystem.write");
                self.pull(write, &handles, Manner::Saying(WORD)).await.ok()?;
            }
            let manner = match resource {
                "watcher" => Manner::Saying("."),
                "language-server" => Manner::Listing(&["sh", "-c", LANGUAGE_SERVER]),
                _ => Manner::Saying(WORD),
            };
            let made = self.pull(maker, &handles, manner).await.ok()?;
            let handle = Arguments::handle_in(&made, maker.gives.as_ref()?.1)?;
            self.held.extend((!is_taken).then(|| (resource.into(), handle)));
            Some(handle)
        }
        .boxed_local()
    }

    /// Options do nothing until they are used, so this uses those that `operation` has just set.
    pub(super) async fn use_options(&mut self, operation: &Operation) {
        let Some((resource, false)) = operation.handles.first() else { return };
        let is_draft = is_constructor(maker_of(resource)) && resource != "filesystem";
        let uses = |it: &&Operation| {
            !it.name.contains(&format!(".{resource}."))
                && it.handles.iter().any(|(name, _)| name == resource)
        };
        if let Some(user) = WIT.operations.iter().find(uses).filter(|_| is_draft) {
            let handles = self.handles_for(user).await;
            let _ = self.tug(user, &handles, Manner::Saying(WORD)).await;
            self.held.remove(resource);
        }
    }
}

fn is_constructor(name: &str) -> bool {
    name.rsplit('.').next() == Some("new")
}

/// A resource's constructor, or else the first function that gives one.
fn maker_of(resource: &str) -> &'static str {
    let makers =
        WIT.operations.iter().filter(|it| it.gives.as_ref().is_some_and(|it| it.0 == resource));
    &makers.min_by_key(|it| !is_constructor(&it.name)).expect(resource).name
}

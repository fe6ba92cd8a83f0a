//! Keeping a client's calls in the order in which they came, though each has a task of its own.

use std::{collections::BTreeSet, sync::Arc};

use axum::http::request::Parts;
use rmcp::{RoleServer, service::RequestContext};
use tokio::sync::watch;

/// The numbers of a client's requests that have not yet joined the queue of an instance.
#[derive(Default)]
pub(super) struct Arrivals(watch::Sender<Numbers>);

#[derive(Default)]
struct Numbers {
    next: u64,
    waiting: BTreeSet<u64>,
}

/// A request's place among the arrivals, until it leaves or its last clone is dropped.
#[derive(Clone)]
pub(super) struct Ticket(Arc<Place>);

struct Place {
    number: u64,
    numbers: watch::Sender<Numbers>,
}

impl Arrivals {
    pub(super) fn ticket(&self) -> Ticket {
        let mut number = 0;
        self.0.send_modify(|numbers| {
            (number, numbers.next) = (numbers.next, numbers.next + 1);
            numbers.waiting.insert(number);
        });
        Ticket(Arc::new(Place { number, numbers: self.0.clone() }))
    }
}

impl Ticket {
    /// The one that the transport gave it.
    pub(super) fn of(context: &RequestContext<RoleServer>) -> Option<Self> {
        let over_http = || context.extensions.get::<Parts>()?.extensions.get();
        context.extensions.get().or_else(over_http).cloned()
    }

    pub(super) async fn wait_for_earlier(&self) {
        let is_first = |it: &Numbers| it.waiting.range(..self.0.number).next().is_none();
        let _ = self.0.numbers.subscribe().wait_for(is_first).await;
    }

    pub(super) fn leave(&self) {
        self.0.leave();
    }
}

impl Place {
    fn leave(&self) {
        self.numbers.send_if_modified(|numbers| numbers.waiting.remove(&self.number));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}

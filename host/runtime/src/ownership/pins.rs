//! Pins: an instance's notice, in the state store, that it is using a kept sandbox under some
//! network rules. While one stands, nobody gives that sandbox wider ones.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use sandplug_sandbox::{Result, Sandbox};
use sha2::{Digest, Sha256};
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{SharedHostState, handles::Handles, ids::random_id, lease::Lease};
use crate::{error::cancelled, lock, store::namespace::Namespace};

/// How long a pin outlasts its call, so that calls in quick succession write only one.
const LINGER: Duration = Duration::from_secs(1);
/// How long the end of an instance waits for the store. After that, its pins run out.
const RELEASE_TIME: Duration = Duration::from_secs(10);

/// One instance's pins.
pub(crate) struct Pins {
    host: Arc<SharedHostState>,
    /// The kept sandboxes that the plugin has handles to, by id.
    sandboxes: Mutex<HashMap<String, Watched>>,
    tasks: TaskTracker,
}

#[derive(Default)]
struct Watched {
    handles: Handles,
    pin: watch::Sender<Pin>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Pin {
    InUse,
    Lingering,
    #[default]
    Released,
}

/// Moves a pin on from one state, unless it has left that. Returns whether it now is in the other.
fn advance(pin: &watch::Sender<Pin>, from: Pin, to: Pin) -> bool {
    pin.send_if_modified(|state| {
        let moves = *state == from;
        *state = if moves { to } else { *state };
        moves
    });
    *pin.borrow() == to
}

impl Pins {
    pub(super) fn new(host: Arc<SharedHostState>) -> Self {
        let tasks = TaskTracker::new();
        tasks.close();
        Self { host, sandboxes: Mutex::default(), tasks }
    }

    /// Notes a kept sandbox, which then needs a pin whenever it is used.
    pub(crate) fn watch(&self, sandbox: &Arc<dyn Sandbox>) {
        let mut sandboxes = lock(&self.sandboxes);
        sandboxes
            .retain(|_, it| it.handles.latest().is_some() || *it.pin.borrow() != Pin::Released);
        sandboxes.entry(sandbox.id().into()).or_default().handles.add(sandbox);
    }

    pub(crate) fn watches(&self, id: &str) -> bool {
        lock(&self.sandboxes).contains_key(id)
    }

    /// Keeps a sandbox's pin until the end of the call. Returns whether it needs a new one.
    pub(crate) fn lacks(&self, id: &str) -> bool {
        lock(&self.sandboxes)
            .get(id)
            .is_some_and(|it| !advance(&it.pin, Pin::Lingering, Pin::InUse))
    }

    /// A sandbox that is being watched, if the plugin still has a handle to it.
    pub(crate) fn handle(&self, id: &str) -> Option<Arc<dyn Sandbox>> {
        lock(&self.sandboxes).get(id)?.handles.latest()
    }

    /// Pins a sandbox that is being watched, unless it is pinned.
    pub(crate) async fn take(&self, id: &str, rules: &[Vec<String>]) -> Result<()> {
        if !self.lacks(id) {
            return Ok(());
        }
        let pin = watch::Sender::new(Pin::InUse);
        let lease = self.lease(format!("{} {}", prefix(id, rules), random_id(16)));
        let ((tell, taken), watched) = (oneshot::channel(), pin.clone());
        let end = CancellationToken::new();
        // Until the pin is noted below, nothing else would ever release it.
        let unless_noted = end.clone().drop_guard();
        self.tasks.spawn(async move {
            let lasting = async {
                end.run_until_cancelled(until_released(&watched)).await;
                watched.send_replace(Pin::Released);
                end.cancel();
            };
            tokio::join!(lease.take(Duration::ZERO, &end, tell), lasting);
        });
        taken.await.map_err(|_| cancelled())??;
        if let Some(watched) = lock(&self.sandboxes).get_mut(id) {
            watched.pin = pin;
            unless_noted.disarm();
        }
        Ok(())
    }

    pub(crate) fn release(&self, id: &str) {
        lock(&self.sandboxes).get(id).map(|watched| watched.pin.send_replace(Pin::Released));
    }

    pub(crate) fn end_call(&self) {
        for watched in lock(&self.sandboxes).values() {
            advance(&watched.pin, Pin::InUse, Pin::Lingering);
        }
    }

    pub(super) async fn release_all(&self) {
        for (_, watched) in lock(&self.sandboxes).drain() {
            watched.pin.send_replace(Pin::Released);
        }
        let _ = timeout(RELEASE_TIME, self.tasks.wait()).await;
    }

    /// Whether any instance has pinned the sandbox under other rules.
    pub(crate) async fn has_other(&self, id: &str, rules: &[Vec<String>]) -> Result<bool> {
        let ours = prefix(id, rules);
        for key in self.namespace().keys(&format!("{id} ")).await? {
            if !key.starts_with(&ours) && self.lease(key).is_held().await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn lease(&self, key: String) -> Lease {
        Lease::new(Arc::clone(&self.host), self.namespace(), key)
    }

    fn namespace(&self) -> Namespace {
        Namespace::new(&self.host.store, &["pins", self.host.provider.name()])
    }
}

fn prefix(id: &str, rules: &[Vec<String>]) -> String {
    let text = rules.iter().map(|list| list.join(" ")).collect::<Vec<_>>().join("\n");
    format!("{id} {:.32}", hex::encode(Sha256::digest(text)))
}

async fn until_released(pin: &watch::Sender<Pin>) {
    let mut states = pin.subscribe();
    loop {
        let state = *states.borrow_and_update();
        let wait = match state {
            Pin::InUse => Duration::MAX,
            Pin::Lingering => LINGER,
            Pin::Released => return,
        };
        if timeout(wait, states.changed()).await.is_err() {
            advance(pin, Pin::Lingering, Pin::Released);
        }
    }
}

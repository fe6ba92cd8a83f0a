//! The connections that a carrier has, and their limits.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::inside::{Accepted, Listener};

/// How long to wait after a listener has failed to accept.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Room for the connections in one direction.
#[derive(Clone)]
pub(super) struct ConnectionLimit(Arc<Semaphore>);

/// One connection. It counts against its limit until the last of its tasks has ended.
#[derive(Clone)]
pub(super) struct Connection(Arc<Shared>);

/// Lets a connection be cut, without keeping it open.
pub(super) struct WeakConnection(Weak<Shared>);

struct Shared {
    cut: CancellationToken,
    _place: OwnedSemaphorePermit,
}

impl ConnectionLimit {
    pub(super) fn new(most: usize) -> Self {
        Self(Arc::new(Semaphore::new(most)))
    }

    pub(super) fn try_admit(&self) -> Option<Connection> {
        Arc::clone(&self.0).try_acquire_owned().ok().map(Connection::new)
    }

    /// Serves a listener for ever. Connections past the limit wait in the kernel's queue.
    pub(super) async fn serve<L: Listener, F: Future + Send + 'static>(
        self,
        mut listener: L,
        serve: impl Fn(L::Stream, Connection) -> F,
    ) {
        while let Some(Accepted { stream: client, .. }) = listener.next().await {
            let Ok(place) = Arc::clone(&self.0).acquire_owned().await else { return };
            let connection = Connection::new(place);
            connection.spawn(serve(client, connection.clone()));
        }
    }
}

impl Connection {
    fn new(place: OwnedSemaphorePermit) -> Self {
        Self(Arc::new(Shared { cut: CancellationToken::new(), _place: place }))
    }

    pub(super) fn spawn(&self, work: impl Future + Send + 'static) {
        let connection = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = connection.0.cut.cancelled() => {}
                _ = work => {}
            }
        });
    }

    pub(super) fn downgrade(&self) -> WeakConnection {
        WeakConnection(Arc::downgrade(&self.0))
    }
}

impl WeakConnection {
    pub(super) fn is_open(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub(super) fn is(&self, connection: &Connection) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&connection.0)
    }

    /// No more of its bytes move after this.
    pub(super) fn cut(&self) {
        self.0.upgrade().inspect(|connection| connection.cut.cancel());
    }
}

//! What the proxy is carrying to a sandbox. A pause, a snapshot, a fork or its end cuts it all.

use std::{io, time::Duration};

use futures::{StreamExt, stream};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::server::{Answer, Body};

/// How long news of a client's hang-up may trail its next request, on a loaded machine.
const HANG_UP_LAG: Duration = Duration::from_secs(1);

/// A pause, snapshot or fork of a sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interruption {
    /// Of which one.
    pub sandbox_id: String,
    /// How many streams and other requests its clients had left open, and lost.
    pub open_streams: usize,
}

#[derive(Clone)]
pub(in crate::e2b) struct Connections {
    cut: CancellationToken,
    open: TaskTracker,
}

impl Connections {
    pub(super) fn until(ending: &CancellationToken) -> Self {
        Self { cut: ending.child_token(), open: TaskTracker::new() }
    }

    pub(in crate::e2b) fn count(&self) -> usize {
        self.open.len()
    }

    pub(in crate::e2b) fn open(&self) -> Connection {
        Connection { cut: self.cut.clone(), _counted: self.open.token() }
    }

    /// How many there are, without those that their clients have just closed.
    pub(super) async fn left_open(&self) -> usize {
        self.open.close();
        tokio::time::timeout(HANG_UP_LAG, self.open.wait()).await.map_or(self.count(), |()| 0)
    }

    pub(super) fn cut(&self) {
        self.cut.cancel();
    }
}

#[derive(Clone)]
pub(in crate::e2b) struct Connection {
    cut: CancellationToken,
    _counted: TaskTrackerToken,
}

impl Connection {
    /// Completes when it is cut.
    pub(in crate::e2b) async fn cut(&self) {
        self.cut.cancelled().await;
    }

    /// Stays open while the answer streams. When it is cut, the stream gets no goodbye.
    pub(in crate::e2b) fn carry(self, answer: Answer) -> Answer {
        if matches!(answer.body, Body::Whole(_)) {
            return answer;
        }
        answer.map_frames(|frames| {
            stream::unfold(Some((frames, self)), |state| async {
                let (mut frames, this) = state?;
                tokio::select! {
                    biased;
                    () = this.cut() => Some((Err(io::ErrorKind::ConnectionAborted.into()), None)),
                    frame = frames.next() => Some((frame?, Some((frames, this)))),
                }
            })
            .boxed()
        })
    }
}

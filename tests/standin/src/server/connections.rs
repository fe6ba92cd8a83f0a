//! What a proxy is carrying to a sandbox, so that a pause or its end can cut it all.

use std::{io, time::Duration};

use futures::{StreamExt, stream};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Answer, Body};

/// How long news of a client's hang-up may trail its next request, on a loaded machine.
const HANG_UP_LAG: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Connections {
    cut: CancellationToken,
    open: TaskTracker,
}

impl Connections {
    pub(crate) fn until(ending: &CancellationToken) -> Self {
        Self { cut: ending.child_token(), open: TaskTracker::new() }
    }

    pub(crate) fn count(&self) -> usize {
        self.open.len()
    }

    pub(crate) fn open(&self) -> Connection {
        Connection { cut: self.cut.clone(), _counted: self.open.token() }
    }

    /// How many there are, without those that their clients have just closed.
    pub(crate) async fn left_open(&self) -> usize {
        self.open.close();
        tokio::time::timeout(HANG_UP_LAG, self.open.wait()).await.map_or(self.count(), |()| 0)
    }

    pub(crate) fn cut(&self) {
        self.cut.cancel();
    }
}

#[derive(Clone)]
pub(crate) struct Connection {
    cut: CancellationToken,
    _counted: TaskTrackerToken,
}

impl Connection {
    /// Completes when it is cut.
    pub(crate) async fn cut(&self) {
        self.cut.cancelled().await;
    }

    /// Stays open while the answer streams. When it is cut, the stream gets no goodbye.
    pub(crate) fn carry(self, answer: Answer) -> Answer {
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

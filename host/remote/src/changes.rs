//! The changes under a watched folder, on their way from a platform's stream to their reader.

use futures::{StreamExt, stream};
use sandplug_sandbox::{Change, ChangeKind, ChangeStream, Failure, Result, is_draft};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

const QUEUED_CHANGES: usize = 4096;
const MAX_NAME_BYTES: usize = 4095;

/// Never waits: its last place is kept for the notice that the others were full.
pub struct Queue {
    changes: mpsc::Sender<Result<Change>>,
    ends_in_overflow: bool,
}

impl Queue {
    /// Adds a change to `name`, as the sandbox gave it.
    pub fn push(&mut self, kind: ChangeKind, name: String) {
        let is_inside = name.len() <= MAX_NAME_BYTES
            && name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        match name.as_str() {
            // The folder itself is not under the folder.
            "." => {}
            name if is_draft(name) => {}
            _ if is_inside && self.changes.capacity() > 1 => {
                self.ends_in_overflow = false;
                self.send(Change { kind, path: name });
            }
            _ => self.overflow(),
        }
    }

    /// Notes that changes were lost.
    pub fn overflow(&mut self) {
        let has_room = self.changes.capacity() > 1;
        if has_room || !self.ends_in_overflow {
            self.ends_in_overflow = !has_room;
            self.send(Change { kind: ChangeKind::Overflow, path: String::new() });
        }
    }

    fn send(&self, change: Change) {
        // It fails only if the stream was dropped, which ends the watch too.
        let _ = self.changes.try_send(Ok(change));
    }
}

/// Runs `watch` on a task of its own, until it fails or the stream is dropped.
pub fn relay<F>(watch: impl FnOnce(Queue) -> F) -> ChangeStream
where
    F: Future<Output = Failure> + Send + 'static,
{
    let (changes, receiver) = mpsc::channel(QUEUED_CHANGES);
    let watching = watch(Queue { changes: changes.clone(), ends_in_overflow: false });
    let task = tokio::spawn(async move { drop(changes.send(Err(watching.await)).await) });
    let changes = stream::unfold((receiver, AbortOnDropHandle::new(task)), |mut ends| async {
        Some((ends.0.recv().await?, ends))
    });
    changes.fuse().boxed()
}

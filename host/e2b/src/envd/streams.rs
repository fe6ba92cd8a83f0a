//! The answers that are still arriving from a sandbox, so that a pause can close them first.
//!
//! envd is saved with its connections. After a resume it would wait for their readers,
//! and hold up every other reader of the same process.

use std::{
    future::poll_fn,
    mem,
    sync::{Arc, Mutex, Weak},
    task::{Poll, Waker},
};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use reqwest::Response;

use crate::lock;

/// Why a body stopped short.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    Broken,
    Paused,
}

enum State {
    Open(BoxStream<'static, reqwest::Result<Bytes>>),
    /// Until it is known whether the pause succeeded.
    Closed,
    Stopped(Stop),
}

struct Slot {
    state: State,
    reader: Waker,
}

#[derive(Default)]
pub(super) struct Streams(Mutex<Vec<Weak<Mutex<Slot>>>>);

impl Streams {
    pub(super) fn add(&self, response: Response) -> Body {
        let state = State::Open(response.bytes_stream().fuse().boxed());
        let slot = Arc::new(Mutex::new(Slot { state, reader: Waker::noop().clone() }));
        let mut slots = lock(&self.0);
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&slot));
        Body(slot)
    }

    /// Hangs up at once, whether or not anyone is reading.
    pub(super) fn close(&self) -> Closed {
        let slots = mem::take(&mut *lock(&self.0));
        for slot in slots.iter().filter_map(Weak::upgrade) {
            lock(&slot).state = State::Closed;
        }
        Closed { slots, stop: Stop::Broken }
    }
}

/// Streams that were closed for a pause. If this is dropped, they count as broken, and reattach.
pub(crate) struct Closed {
    slots: Vec<Weak<Mutex<Slot>>>,
    stop: Stop,
}

impl Closed {
    /// The sandbox rests, so they end.
    pub(crate) fn for_good(mut self) {
        self.stop = Stop::Paused;
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        for slot in self.slots.iter().filter_map(Weak::upgrade) {
            let mut slot = lock(&slot);
            slot.state = State::Stopped(self.stop);
            slot.reader.wake_by_ref();
        }
    }
}

pub(crate) struct Body(Arc<Mutex<Slot>>);

impl Body {
    pub(super) async fn chunk(&self) -> Result<Option<Bytes>, Stop> {
        poll_fn(|context| {
            let mut slot = lock(&self.0);
            slot.reader.clone_from(context.waker());
            match &mut slot.state {
                State::Open(chunks) => chunks
                    .poll_next_unpin(context)
                    .map(|chunk| chunk.transpose().map_err(|_| Stop::Broken)),
                State::Closed => Poll::Pending,
                State::Stopped(stop) => Poll::Ready(Err(*stop)),
            }
        })
        .await
    }
}

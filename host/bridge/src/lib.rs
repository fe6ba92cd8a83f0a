//! What the Python and Node packages share: the host's API as JSON requests and events.
//!
//! A language [begins](Bridge::begin) a request, and its listener gets that request's
//! [events](Event) in order, the last of which is `done` or `failed`. A listener only queues
//! them. So the embedder's own code runs on the thread or the event loop that made the call, and
//! nothing here ever waits for an interpreter's lock or runs on its loop.

mod event;
mod handle;
mod host;
mod request;
mod sandbox;
mod session;

use std::{io, mem, process};

pub use sandplug::sandbox::Bytes;
pub use sandplug_cli::run_and_exit as run_command;
use tokio::runtime::{self, Runtime};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{event::Fault, handle::Object, request::Call};
pub use crate::{
    event::{Event, Listener},
    handle::Handle,
};

/// The threads that a process's hosts run on.
pub struct Bridge {
    /// Absent only while it is dropped.
    runtime: Option<Runtime>,
    tasks: Tasks,
    process: u32,
}

/// All that must end before the process does.
#[derive(Clone)]
struct Tasks {
    runtime: runtime::Handle,
    tracker: TaskTracker,
    ending: CancellationToken,
}

impl Bridge {
    /// Starts the threads.
    pub fn new() -> io::Result<Self> {
        let runtime =
            runtime::Builder::new_multi_thread().thread_name("sandplug").enable_all().build()?;
        let (tracker, ending) = Default::default();
        let tasks = Tasks { runtime: runtime.handle().clone(), tracker, ending };
        Ok(Self { runtime: Some(runtime), tasks, process: process::id() })
    }

    /// Makes a host or a policy at once. The listener is for the host's `audit` events.
    pub fn make(&self, request: &str, listener: Listener) -> Event {
        let _inside = self.tasks.runtime.enter();
        Event::last(host::make(request, listener, &self.tasks.ending))
    }

    /// Begins a request on some handles, and returns the one that cancels it.
    pub fn begin(
        &self,
        request: String,
        handles: &[Handle],
        content: Option<Bytes>,
        listener: Listener,
    ) -> Handle {
        let (tasks, cancel) = (self.tasks.clone(), self.tasks.ending.child_token());
        let objects: Result<Vec<_>, Fault> = handles.iter().map(Handle::object).collect();
        let handle = Handle::new(Object::Request(cancel.clone()));
        let performing = async move {
            let call = Call { content, listener: &listener, cancel: &cancel };
            let outcome = async { request::perform(request, &objects?, &call, &tasks).await };
            listener(Event::last(outcome.await));
        };
        self.tasks.tracker.spawn_on(performing, &self.tasks.runtime);
        handle
    }

    /// Cancels every request, and blocks until every instance is closed.
    pub fn shut_down(&self) {
        if self.process == process::id() {
            self.tasks.ending.cancel();
            self.tasks.tracker.close();
            self.tasks.runtime.block_on(self.tasks.tracker.wait());
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.shut_down();
        match self.runtime.take() {
            // A compile cannot be cancelled, and must not hold up the exit.
            Some(runtime) if self.process == process::id() => runtime.shutdown_background(),
            // A fork has the runtime without its threads.
            inherited => mem::forget(inherited),
        }
    }
}

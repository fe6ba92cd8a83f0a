//! What a language holds of the host's objects.

use std::{mem, process, sync::Arc};

use sandplug::{Host, Plugin, Policy};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    event::Fault,
    sandbox::{OpenSandbox, files::OpenStream, processes::OpenProcess},
    session::Session,
};

/// An object of the host's, which lives as long as its last handle.
#[derive(Clone)]
pub struct Handle {
    object: Arc<Object>,
    process: u32,
}

pub(crate) enum Object {
    Host(Host),
    Policy(Arc<Policy>),
    Plugin(Plugin),
    Instance(Session),
    Sandbox(OpenSandbox),
    Process(OpenProcess),
    Stream(OpenStream),
    Request(CancellationToken),
    Question(mpsc::Sender<String>),
}

impl Handle {
    pub(crate) fn new(object: Object) -> Self {
        Self { object: object.into(), process: process::id() }
    }

    pub(crate) fn object(&self) -> Result<Arc<Object>, Fault> {
        if self.process != process::id() && !matches!(*self.object, Object::Policy(_)) {
            return Err(Fault::usage(
                "this object was made before a fork; make a new host in the child process, \
                 and load the plugin there",
            ));
        }
        Ok(Arc::clone(&self.object))
    }

    /// Cancels a request, which still gets its last event.
    pub fn cancel(&self) {
        if let Object::Request(cancel) = &*self.object {
            cancel.cancel();
        }
    }

    /// Answers an event's question with `{"ok": ...}` or `{"error": ...}`.
    pub fn answer(&self, json: String) {
        if let Object::Question(answers) = &*self.object {
            // The call may have been cancelled meanwhile.
            let _ = answers.try_send(json);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // A forked child must not clean up what its parent still uses.
        if self.process != process::id() {
            mem::forget(Arc::clone(&self.object));
        }
    }
}

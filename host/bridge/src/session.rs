//! An instance that any number of callers share, and that closes when the last lets go.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use sandplug::{Error, Instance, Start};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Tasks,
    event::{Event, Fault, Listener, ask},
    handle::Object,
    host::With,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StartOptions {
    name: Option<String>,
    tenant: Option<String>,
    folders: BTreeMap<String, PathBuf>,
    settings: BTreeMap<String, Value>,
    /// Not as strings, because serde would quote one that is none.
    secrets: BTreeMap<String, Value>,
    /// The names of the request's sandboxes, in order.
    lend: Vec<String>,
    functions: Vec<String>,
    approve: bool,
    record: Option<PathBuf>,
    #[serde(rename = "maxRecordingSize")]
    max_recording_size: Option<u64>,
}

pub(crate) struct Session {
    instance: Arc<Mutex<Option<Instance>>>,
    caller: Caller,
    closing: DropGuard,
    closed: Shared<BoxFuture<'static, Result<(), Fault>>>,
}

/// The listener of the request whose turn it is.
type Caller = watch::Sender<Option<Listener>>;

impl Session {
    pub(crate) async fn start(
        start: Start,
        options: StartOptions,
        lent: &[&Object],
        listener: &Listener,
        tasks: &Tasks,
    ) -> Result<Self, Fault> {
        let caller = Caller::new(Some(Arc::clone(listener)));
        let instance = configure(start, options, lent, &caller)?.await?;
        caller.send_replace(None);

        let instance = Arc::new(Mutex::new(Some(instance)));
        let closing = tasks.ending.child_token();
        let janitor = tasks.tracker.spawn(close_when(closing.clone(), Arc::clone(&instance)));
        let closed = janitor.map(|closed| closed.map_err(|_| Error::Ended)?).boxed().shared();
        Ok(Self { instance, caller, closing: closing.drop_guard(), closed })
    }

    pub(crate) async fn call(
        &self,
        tool: &str,
        input: Value,
        listener: &Listener,
        cancel: &CancellationToken,
    ) -> Result<Value, Fault> {
        let closing = self.closing.token();
        let turn = cancel.run_until_cancelled(self.instance.lock()).await;
        let mut turn = turn.ok_or_else(Fault::cancelled)?;
        let instance = turn.as_mut().filter(|_| !closing.is_cancelled()).ok_or(Error::Ended)?;

        self.caller.send_replace(Some(Arc::clone(listener)));
        let cancelled = closing.run_until_cancelled(cancel.cancelled()).map(drop);
        let outcome = instance.call_until(tool, input, cancelled).await;
        self.caller.send_replace(None);
        Ok(outcome?)
    }

    pub(crate) async fn close(&self) -> Result<(), Fault> {
        self.closing.token().cancel();
        self.closed.clone().await
    }
}

async fn close_when(
    closing: CancellationToken,
    instance: Arc<Mutex<Option<Instance>>>,
) -> Result<(), Fault> {
    closing.cancelled().await;
    let instance = instance.lock().await.take();
    Ok(instance.ok_or(Error::Ended)?.close().await?)
}

fn configure(
    start: Start,
    options: StartOptions,
    lent: &[&Object],
    caller: &Caller,
) -> Result<Start, Fault> {
    if options.record.is_none() && options.max_recording_size.is_some() {
        return Err(Fault::usage(
            "a maximum recording size needs `record`; set `record` to a file's path",
        ));
    }
    let mut start = start
        .with(options.name, Start::name)
        .with(options.tenant, Start::tenant)
        .with(options.record, Start::record)
        .with(options.max_recording_size, Start::max_recording_size);
    for (name, path) in options.folders {
        start = start.folder(name, path);
    }
    for (name, value) in options.settings {
        start = start.setting(name, value);
    }
    for (name, value) in options.secrets {
        let Value::String(value) = value else {
            return Err(Fault::usage(format!("give the secret `{name}` as a string")));
        };
        start = start.secret(name, value);
    }
    for (name, object) in options.lend.into_iter().zip(lent) {
        let Object::Sandbox(sandbox) = object else {
            return Err(Fault::usage(format!("the value lent as `{name}` is not a sandbox")));
        };
        start = start.lend(name, sandbox.shared());
    }

    let current = {
        let caller = caller.subscribe();
        move || caller.borrow().clone()
    };
    for name in options.functions {
        let current = current.clone();
        start = start.function(name.clone(), move |input| {
            ask(current().as_ref(), "function", &json!([name, input]))
        });
    }
    if options.approve {
        let current = current.clone();
        start = start.approve(move |action| {
            let verdict = ask(current().as_ref(), "approve", &json!(action));
            verdict.map(|verdict| match verdict {
                Ok(Value::Bool(true)) => Ok(()),
                Ok(Value::String(reason)) => Err(reason),
                Ok(_) => Err("the approver did not return true".into()),
                // Its text was not written for the plugin.
                Err(_) => Err("the approver failed".into()),
            })
        });
    }
    Ok(start.on_report(move |report| {
        if let Some((listener, event)) = current().zip(Event::report(report)) {
            listener(event);
        }
    }))
}

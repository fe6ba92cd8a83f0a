//! `sandplug.node`: the bridge, for the TypeScript in `../ts`.

#![allow(missing_docs, reason = "the macros make public items; `ts/native.ts` documents them")]
#![allow(clippy::needless_pass_by_value, reason = "arguments from JavaScript are owned")]

use std::sync::Arc;

use napi::{
    Status,
    bindgen_prelude::{Buffer, ClassInstance, Unknown},
    threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode},
};
use napi_derive::napi;
use sandplug_bridge as bridge;

type Event = (&'static str, String, Option<Handle>, Vec<Buffer>);

/// A strong one keeps the event loop alive, as a request should and a host should not.
type Listener<const WEAK: bool> =
    ThreadsafeFunction<Event, Unknown<'static>, Event, Status, false, WEAK>;

#[napi]
pub struct Handle(bridge::Handle);

#[napi]
impl Handle {
    #[napi]
    pub fn cancel(&self) {
        self.0.cancel();
    }

    #[napi]
    pub fn answer(&self, json: String) {
        self.0.answer(json);
    }
}

#[napi]
pub struct Bridge(bridge::Bridge);

#[napi]
impl Bridge {
    #[napi(constructor)]
    pub fn new() -> napi::Result<Self> {
        Ok(Self(bridge::Bridge::new()?))
    }

    #[napi]
    pub fn make(&self, request: String, listener: Listener<true>) -> Event {
        convert(self.0.make(&request, listen(listener)))
    }

    #[napi]
    pub fn begin(
        &self,
        request: String,
        handles: Vec<ClassInstance<'_, Handle>>,
        content: Option<Buffer>,
        listener: Listener<false>,
    ) -> Handle {
        let handles: Vec<_> = handles.iter().map(|handle| handle.0.clone()).collect();
        Handle(self.0.begin(
            request,
            &handles,
            content.map(bridge::Bytes::from_owner),
            listen(listener),
        ))
    }

    #[napi]
    pub fn shut_down(&self) {
        self.0.shut_down();
    }
}

#[napi]
pub fn run_command(arguments: Vec<String>, own_command: Vec<String>) {
    let convert = |words: Vec<String>| words.into_iter().map(Into::into).collect();
    bridge::run_command(convert(arguments), convert(own_command));
}

fn convert(event: bridge::Event) -> Event {
    let contents = event.contents.into_iter().map(|content| Vec::from(content).into()).collect();
    (event.kind, event.json, event.handle.map(Handle), contents)
}

fn listen<const WEAK: bool>(listener: Listener<WEAK>) -> bridge::Listener {
    // It fails only if its thread has ended, and then nobody waits for the event.
    Arc::new(move |event| {
        listener.call(convert(event), ThreadsafeFunctionCallMode::NonBlocking);
    })
}

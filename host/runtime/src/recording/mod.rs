//! Recording all that a plugin is told, and running it again on that alone.
//!
//! ```no_run
//! # async fn example(plugin: sandplug::Plugin, policy: sandplug::Policy) -> anyhow::Result<()> {
//! let mut instance = plugin.start(policy).record("run.recording").await?;
//! instance.call("exec", serde_json::json!({ "command": "date" })).await?;
//! instance.close().await?;
//!
//! let mut replay = plugin.replay("run.recording", |_| ()).await?;
//! while let Some(call) = replay.next_call().await? {
//!     println!("{}: {:?}", call.tool, call.outcome);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Nothing here knows any one function. A recorded plugin is linked to stand-ins that are made from
//! the types of its own imports, and they reach the real host through a small generated component.

mod abi;
mod event;
mod file;
mod forwarder;
mod imports;
mod interceptor;
mod player;
mod recorder;
mod replay;
mod value;

pub use self::replay::{Replay, ReplayError, ReplayedCall};
// For `sandplug show`. They change with the format.
#[doc(hidden)]
pub use self::{
    event::{Event, Exit, Header, Step},
    file::{Reader, is_recording},
    value::Value,
};
pub(crate) use self::{
    forwarder::ForwarderCode,
    interceptor::Interceptor,
    recorder::{DEFAULT_MAX_BYTES, Recorder},
};

/// Reads bytes as a file, and as an event whose checksum is right.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    if let Ok(mut reader) = Reader::new(std::io::Cursor::new(bytes.to_vec()), String::new()) {
        while let Ok(Some(_)) = reader.next_event() {}
    }
    if let Ok(Event { step: Step::Import { arguments, .. }, .. }) = postcard::from_bytes(bytes) {
        let _ = arguments.to_string();
    }
}

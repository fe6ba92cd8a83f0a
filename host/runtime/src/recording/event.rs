//! What a recording holds. A change to any of these needs a new version of the format.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::Failure;
use serde::{Deserialize, Serialize};

use super::Value;

/// Which plugin was recorded, and under which limits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// The name in its manifest.
    pub plugin: String,
    /// The version in its manifest.
    pub version: String,
    /// That of the component.
    pub digest: String,
    /// When the instance started.
    pub started_at: SystemTime,
    pub(super) memory: u64,
    pub(super) cpu_time: Duration,
    pub(super) log: u64,
    pub(super) handles: u32,
}

/// One step of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// When it began, from the start of the instance.
    pub at: Duration,
    /// What happened.
    pub step: Step,
}

/// Each call is a `Call`, its `Import`s, a `Return` and an `End`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// The embedder calls a tool. The start of the instance is a call with an empty name.
    Call {
        /// Its name.
        tool: String,
        /// As JSON.
        input: String,
    },
    /// The plugin calls the host.
    Import {
        /// Such as `sandplug:host/files#[method]filesystem.read`.
        function: String,
        /// A record, by the names in the WIT.
        arguments: Value,
        /// A list of one value or none. It is absent if the host trapped the plugin.
        result: Option<Value>,
        /// How long the host took.
        took: Duration,
        /// Whether it is about logs, stdio, clocks or randomness, which a replay does not compare.
        is_ambient: bool,
        /// Whether a secret was taken out of it.
        is_redacted: bool,
    },
    /// The plugin stops running.
    Return(Exit),
    /// The embedder gets the call's outcome.
    End {
        /// What it got in place of a result.
        error: Option<Failure>,
    },
    /// The run went on, but the recording did not.
    Stopped {
        /// Why.
        reason: String,
    },
}

/// How a plugin stopped running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Exit {
    /// With JSON, or with a failure.
    Returned(Result<String, Failure>),
    /// It crashed, or broke a limit.
    Trapped(Failure),
    /// The host stopped it for taking too long, which says nothing of what it would have done.
    Interrupted,
}

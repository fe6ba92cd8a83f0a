//! What only some vendors' sandboxes can do.

use serde::Serialize;

use crate::{Failure, feature};

/// A request to [`Sandbox::service`](crate::Sandbox::service).
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each request's sentence explains its fields")]
pub enum Service {
    /// Docker's state, once it has started or after the wait.
    DockerStatus { wait_millis: u32 },
    /// Fetches what others have written to a mounted volume. Repeat a `pending` pull with its id.
    PullVolume { volume: String, request_id: String, wait_millis: u32 },
    /// The variables that the provider's agent gives each command.
    ListVariables,
    /// What the sandbox uses now, by the provider's agent.
    Measure,
    /// Joins files into one, and removes them.
    Concatenate { sources: Vec<String>, destination: String },
    /// The platform secrets that it has, without their values.
    ListAttachedSecrets,
    /// Replaces its platform secrets. Each gets a variable of its own name.
    AttachSecrets { names: Vec<String> },
    /// The ports that have been given URLs.
    ListExposedPorts,
    /// Takes a port's URL away, until it is asked for again.
    UnexposePort { port: u16 },
    /// The state of each process that makes up the desktop.
    ListDesktopHelpers,
    /// Restarts one of the desktop's processes.
    RestartDesktopHelper { name: String },
    /// The standard output of one of the desktop's processes, or its errors.
    ReadDesktopHelperLog { name: String, stderr: bool },
    /// The accessibility tree of `focused`, `all`, or with `pid` of that process.
    ReadNodeTree { scope: String, pid: Option<u32>, max_depth: Option<u32> },
    /// The accessibility nodes in such a scope that have this role, and this text in their names.
    FindNodes { scope: String, pid: Option<u32>, role: Option<String>, name: Option<String> },
    /// Gives an accessibility node the focus.
    FocusNode { id: String },
    /// Does one of a node's actions, or its first.
    InvokeNode { id: String, action: Option<String> },
    /// Replaces the text of a node.
    SetNodeValue { id: String, value: String },
    /// Starts to record the screen.
    StartRecording { label: Option<String> },
    /// Ends a recording. Its `filePath` is then a file of the sandbox.
    StopRecording { id: String },
    /// All recordings.
    ListRecordings,
    /// One recording.
    GetRecording { id: String },
    /// Deletes a recording and its file.
    DeleteRecording { id: String },
    /// Makes it last at least this much longer, up to an hour.
    Refresh { seconds: u32 },
}

impl Service {
    /// What a provider must support for it.
    pub fn feature(&self) -> &'static str {
        match self {
            Self::DockerStatus { .. } => feature::DOCKER,
            Self::PullVolume { .. } => feature::VOLUMES_PULL,
            Self::ListVariables
            | Self::Measure
            | Self::Concatenate { .. }
            | Self::Refresh { .. } => feature::AGENT,
            Self::ListAttachedSecrets | Self::AttachSecrets { .. } => feature::OUTBOUND_SECRETS,
            Self::ListExposedPorts | Self::UnexposePort { .. } => feature::PORTS_EXPOSED,
            Self::ListDesktopHelpers
            | Self::RestartDesktopHelper { .. }
            | Self::ReadDesktopHelperLog { .. } => feature::DESKTOP_HELPERS,
            Self::ReadNodeTree { .. }
            | Self::FindNodes { .. }
            | Self::FocusNode { .. }
            | Self::InvokeNode { .. }
            | Self::SetNodeValue { .. } => feature::DESKTOP_ACCESSIBILITY,
            Self::StartRecording { .. }
            | Self::StopRecording { .. }
            | Self::ListRecordings
            | Self::GetRecording { .. }
            | Self::DeleteRecording { .. } => feature::DESKTOP_RECORDING,
        }
    }

    /// The answer of a provider that does not.
    pub fn unsupported(&self) -> Failure {
        Failure::unsupported(self.feature(), "use another provider")
    }
}

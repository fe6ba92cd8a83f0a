//! What only some vendors' sandboxes can do.

use std::time::Duration;

use serde_json::Value;

use crate::{Failure, FailureKind, PortUrl, Sandbox, host::services, time::millis};

impl Sandbox {
    /// What only some vendors' sandboxes can do.
    pub fn services(&self) -> Services<'_> {
        Services(self)
    }
}

/// From [`Sandbox::services`]. Each returns the vendor's own JSON, or fails as `unsupported`.
#[derive(Clone, Copy, Debug)]
pub struct Services<'a>(&'a Sandbox);

impl Services<'_> {
    /// Its MCP endpoint. With `servers`, in the vendor's terms, it first starts a gateway to those.
    pub fn mcp(self, servers: Option<&Value>) -> Result<PortUrl, Failure> {
        Ok(services::mcp(&self.0.0, servers.map(Value::to_string).as_deref())?)
    }

    /// Docker's state, once it has started or after the wait.
    pub fn docker_status(self, wait: Duration) -> Result<Value, Failure> {
        parsed(&services::docker_status(&self.0.0, millis(wait))?)
    }

    /// Fetches what others have written to a mounted volume. Repeat a `pending` pull with its id.
    pub fn pull_volume(
        self,
        volume: &str,
        request_id: &str,
        wait: Duration,
    ) -> Result<Value, Failure> {
        parsed(&services::pull_volume(&self.0.0, volume, request_id, millis(wait))?)
    }

    /// The variables that the provider's agent gives each command.
    pub fn list_variables(self) -> Result<Value, Failure> {
        parsed(&services::list_variables(&self.0.0)?)
    }

    /// What the sandbox uses now, by the provider's agent.
    pub fn measure(self) -> Result<Value, Failure> {
        parsed(&services::measure(&self.0.0)?)
    }

    /// Joins files into one, and removes them.
    pub fn concatenate(self, sources: &[&str], destination: &str) -> Result<Value, Failure> {
        parsed(&services::concatenate(&self.0.0, &owned(sources), destination)?)
    }

    /// The platform secrets that it has, without their values.
    pub fn list_attached_secrets(self) -> Result<Value, Failure> {
        parsed(&services::list_attached_secrets(&self.0.0)?)
    }

    /// Replaces its platform secrets. Each gets a variable of its own name.
    pub fn attach_secrets(self, names: &[&str]) -> Result<Value, Failure> {
        parsed(&services::attach_secrets(&self.0.0, &owned(names))?)
    }

    /// The ports that have been given URLs. Needs `ports`.
    pub fn list_exposed_ports(self) -> Result<Value, Failure> {
        parsed(&services::list_exposed_ports(&self.0.0)?)
    }

    /// Takes a port's URL away, until it is asked for again. Needs `ports`.
    pub fn unexpose_port(self, port: u16) -> Result<Value, Failure> {
        parsed(&services::unexpose_port(&self.0.0, port)?)
    }

    /// The state of each process that makes up the desktop.
    pub fn list_desktop_helpers(self) -> Result<Value, Failure> {
        parsed(&services::list_desktop_helpers(&self.0.0)?)
    }

    /// Restarts one of the desktop's processes.
    pub fn restart_desktop_helper(self, name: &str) -> Result<Value, Failure> {
        parsed(&services::restart_desktop_helper(&self.0.0, name)?)
    }

    /// The standard output of one of the desktop's processes, or its errors.
    pub fn read_desktop_helper_log(self, name: &str, stderr: bool) -> Result<Value, Failure> {
        parsed(&services::read_desktop_helper_log(&self.0.0, name, stderr)?)
    }

    /// The accessibility tree of `focused`, `all`, or with `pid` of that process.
    pub fn read_node_tree(
        self,
        scope: &str,
        pid: Option<u32>,
        max_depth: Option<u32>,
    ) -> Result<Value, Failure> {
        parsed(&services::read_node_tree(&self.0.0, scope, pid, max_depth)?)
    }

    /// The accessibility nodes in such a scope that have this role, and this text in their names.
    pub fn find_nodes(
        self,
        scope: &str,
        pid: Option<u32>,
        role: Option<&str>,
        name: Option<&str>,
    ) -> Result<Value, Failure> {
        parsed(&services::find_nodes(&self.0.0, scope, pid, role, name)?)
    }

    /// Gives an accessibility node the focus.
    pub fn focus_node(self, id: &str) -> Result<Value, Failure> {
        parsed(&services::focus_node(&self.0.0, id)?)
    }

    /// Does one of a node's actions, or its first.
    pub fn invoke_node(self, id: &str, action: Option<&str>) -> Result<Value, Failure> {
        parsed(&services::invoke_node(&self.0.0, id, action)?)
    }

    /// Replaces the text of a node.
    pub fn set_node_value(self, id: &str, value: &str) -> Result<Value, Failure> {
        parsed(&services::set_node_value(&self.0.0, id, value)?)
    }

    /// Starts to record the screen.
    pub fn start_recording(self, label: Option<&str>) -> Result<Value, Failure> {
        parsed(&services::start_recording(&self.0.0, label)?)
    }

    /// Ends a recording. Its `filePath` is then a file of the sandbox.
    pub fn stop_recording(self, id: &str) -> Result<Value, Failure> {
        parsed(&services::stop_recording(&self.0.0, id)?)
    }

    /// All recordings.
    pub fn list_recordings(self) -> Result<Value, Failure> {
        parsed(&services::list_recordings(&self.0.0)?)
    }

    /// One recording.
    pub fn get_recording(self, id: &str) -> Result<Value, Failure> {
        parsed(&services::get_recording(&self.0.0, id)?)
    }

    /// Deletes a recording and its file.
    pub fn delete_recording(self, id: &str) -> Result<Value, Failure> {
        parsed(&services::delete_recording(&self.0.0, id)?)
    }
}

pub(crate) fn parsed(json: &str) -> Result<Value, Failure> {
    serde_json::from_str(json)
        .map_err(|it| Failure::new(FailureKind::Failed, "json.invalid", it.to_string()))
}

pub(crate) fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

//! Shell sessions: commands that share a working folder, variables and functions.

use std::collections::BTreeMap;

use crate::SandboxPath;

/// Settings for a new shell session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionSpec {
    /// Where it starts. Default: `/home/user`.
    pub cwd: SandboxPath,
    /// Environment variables, over the sandbox's own.
    pub env: BTreeMap<String, String>,
}

impl Default for SessionSpec {
    fn default() -> Self {
        Self { cwd: SandboxPath::home(), env: BTreeMap::new() }
    }
}

//! Hosts that compile in a process of their own, which can be held to limits.

use std::{ffi::OsString, process::Command, sync::OnceLock};

use sandplug::{Host, HostBuilder};

/// The one argument that makes this program the compiler.
pub(crate) const ARGUMENT: &str = "--compiler-subprocess";

/// The program and the first arguments that start this command again.
static OWN_COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

pub(crate) fn set_own_command(words: Vec<OsString>) {
    OWN_COMMAND.get_or_init(|| words);
}

pub(crate) fn host() -> HostBuilder {
    Host::builder().compile_in_subprocess(|| {
        let mut words = OWN_COMMAND.get().into_iter().flatten();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        // Under Node it could preload a script, whose output would be taken for compiled code.
        command.args(words).arg(ARGUMENT).env_remove("NODE_OPTIONS");
        command
    })
}

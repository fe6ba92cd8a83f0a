//! Hosts that compile in a process of their own, which can be held to limits.

use std::{env, path::PathBuf, process::Command};

use sandplug::{Host, HostBuilder};

/// The one argument that makes this program the compiler.
pub(crate) const ARGUMENT: &str = "--compile-for-parent";

pub(crate) fn host() -> HostBuilder {
    // On Linux this is the same build even after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") {
        PathBuf::from("/proc/self/exe")
    } else {
        env::current_exe().unwrap_or_default()
    };
    Host::builder().compile_in(move || {
        let mut command = Command::new(&program);
        command.arg(ARGUMENT);
        command
    })
}

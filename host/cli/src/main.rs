//! The `sandplug` command as a program of its own.

use std::{env, path::PathBuf};

fn main() {
    // On Linux this is the same build even after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") {
        PathBuf::from("/proc/self/exe")
    } else {
        env::current_exe().unwrap_or_default()
    };
    sandplug_cli::run_and_exit(env::args_os().skip(1).collect(), vec![program.into()])
}

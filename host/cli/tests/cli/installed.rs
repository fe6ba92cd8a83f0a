//! What works in an empty folder, with only the wheel or the tarball installed.

use std::{fs, io::Write, path::Path, process::Command};

use rustix::process::Signal;
use sandplug_test_guests::workspace;
use serde_json::json;

use crate::{
    mcp::{READY, exec, hello},
    user::{Ended, User, eventually, send},
};

/// A command that runs in an empty folder, beneath the one that holds the package.
fn in_empty_folder(user: &User, program: &Path) -> Command {
    fs::create_dir_all(user.path("empty")).unwrap();
    let mut command = Command::new("env");
    command.arg("--chdir=empty").arg(program);
    command
}

/// Runs the first block in `language` of the README and of the package's own.
pub(crate) fn assert_first_examples_run(
    user: &User,
    (language, package): (&str, &str),
    interpreter: &Path,
    flags: &[&str],
) {
    for folder in [".", package] {
        let page = fs::read_to_string(workspace().join(folder).join("README.md")).unwrap();
        let code = page.split("```").find_map(|block| block.strip_prefix(language)).unwrap();
        let child = user.start(in_empty_folder(user, interpreter).args(flags).arg(code));
        let printed = Ended::of(child).ok();
        assert!(printed.contains("Linux "), "{folder}: {printed}");
    }
}

/// The installed command has the statuses, the compiler, the stdio and the signals of the program.
pub(crate) fn assert_command_works(user: &User, sandplug: &Path) {
    let start = |args: &[&str]| user.start(in_empty_folder(user, sandplug).args(args));
    assert_eq!(Ended::of(start(&["--version"])).ok(), user.run(&["--version"]).ok());
    Ended::of(start(&["inspect", "absent.wasm"])).assert_refused(2, &["absent.wasm"]);
    let exited = Ended::of(start(&["sandbox", "exec", "--", "sh", "-c", "echo out; exit 7"]));
    assert_eq!((exited.0.status.code(), &*exited.0.stdout), (Some(7), &b"out\n"[..]), "{exited:?}");

    let manifest = json!({ "name": "small", "version": "1.0.0", "capabilities": [], "tools": [] });
    user.write("small.wasm", wat::parse_str(sandplug_test_guests::wat(&manifest, "")).unwrap());
    Ended::of(start(&["compile", "../small.wasm", "--output", "../small.cwasm"])).ok();
    assert!(user.path("small.cwasm").exists());

    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        // A rule has the local provider start its carrier, which is this program again.
        let mut server = start(&["mcp", "--allow", "127.0.0.1:9"]);
        let mut stdin = server.stdin.take().unwrap();
        // Two requests that are in flight together need different ids.
        let call = exec(&user.sleeper()).replacen(r#""id":1"#, r#""id":2"#, 1);
        writeln!(stdin, "{}\n{READY}\n{call}", hello()).unwrap();
        eventually(|| user.sleeper_runs() || server.try_wait().unwrap().is_some());
        if user.sleeper_runs() {
            send(signal, &server);
        }
        let ended = Ended::of(server);
        assert_eq!(ended.0.status.code(), Some(status), "{ended:?}");
        assert!(!user.sleeper_runs() && user.sandboxes().is_empty());
    }
}

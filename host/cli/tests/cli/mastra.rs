//! The tarball's backend for Mastra. The cases are in `tests/frameworks/node/mastra.test.mjs`.

use std::{fs, os::unix::fs::symlink, process::Command};

use sandplug_test_guests::{NODE_FRAMEWORKS, package, workspace};

use crate::user::{Ended, User};

/// Runs the cases whose names match `pattern` on `target`. It installs what the user lacks.
pub(crate) fn run_cases(user: &User, target: &str, pattern: &str) {
    let Some(tools) = NODE_FRAMEWORKS.for_test() else { return };
    if !user.path("node_modules/sandplug").exists() {
        let mut npm = Command::new("npm");
        npm.args(["install", "--offline", "--no-audit", "--prefix=."]);
        Ended::of(user.start(npm.arg(package("debug/packages", "tgz").unwrap()))).ok();
    }
    for name in ["node_modules/@mastra", "node_modules/ai"] {
        if !user.path(name).exists() {
            symlink(NODE_FRAMEWORKS.folder().join(name), user.path(name)).unwrap();
        }
    }
    for file in [
        "docs/frameworks.md",
        "tests/frameworks/node/mastra.test.mjs",
        "tests/frameworks/node/model.mjs",
    ] {
        let source = workspace().join(file);
        fs::copy(&source, user.path("").join(source.file_name().unwrap())).unwrap();
    }
    // The pinned one, since the machine's may be too old for Mastra.
    let mut node = tools.command("node");
    node.args(["--test-reporter=tap", "--test-name-pattern", pattern, "mastra.test.mjs", target]);
    let ended = Ended::of(user.start(&mut node));
    let report = String::from_utf8_lossy(&ended.0.stdout);
    assert!(ended.0.status.success(), "{report}{}", ended.stderr());
    assert!(report.contains("ok 1 - short:"), "{report}");
    assert!(user.sandboxes().is_empty());
}

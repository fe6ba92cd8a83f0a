//! The Node packages that tests use.

use std::{path::Path, process::Command};

use crate::Toolchain;

/// The official MCP client, the AI SDK, tsc, and Mastra with the newer Node.js that it needs.
pub const NODE_FRAMEWORKS: Toolchain = Toolchain {
    name: "node-frameworks",
    pins: "tests/frameworks/node/package-lock.json",
    needs: "Node.js 20.19 or later, with npm",
    probe: &["npm", "--version"],
    install,
    programs: "node_modules/.bin",
};

fn install(pins: &Path, folder: &Path) -> Vec<Command> {
    let mut copy = Command::new("install");
    copy.args(["-D", "--mode=644", "--target-directory"]).arg(folder);
    copy.arg(pins).arg(pins.with_file_name("package.json"));
    let mut npm = Command::new("npm");
    npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(folder);
    vec![copy, npm]
}

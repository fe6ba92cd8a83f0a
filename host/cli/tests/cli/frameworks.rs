//! The wheel and the npm tarball, installed in empty folders, and the official MCP clients.
//!
//! The cases themselves are in `tests/frameworks`.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use sandplug_standin::{daytona, e2b, engine::Engine};
use sandplug_test_guests::{
    Installed, NODE_FRAMEWORKS, PYTHON_FRAMEWORKS, Toolchain, package, workspace,
};

use crate::{
    installed::{assert_command_works, assert_first_examples_run},
    mastra,
    registry::Registry,
    user::{Ended, SANDPLUG, User},
};

const EXAMPLE_PRINTS: &str = "Linux\napproval.refused\n";
const PROBE_POLICY: &str = "[limits]\ncall-time = '1m'\n[functions]\nallow = ['model']";

struct Project {
    user: User,
    tools: Installed,
    package: PathBuf,
    _standins: (e2b::StandIn, daytona::StandIn),
    _registry: Option<Registry>,
}

impl Project {
    fn new(toolchain: Toolchain, extension: &str) -> Option<Self> {
        let tools = toolchain.for_test()?;
        let standins = (e2b::StandIn::start().unwrap(), daytona::StandIn::start().unwrap());
        let mut user = User::beside(&standins.0);
        user.env.extend(standins.1.env());
        user.env.extend(Engine::shared().into_iter().flat_map(Engine::env));
        user.env.insert("SANDPLUG".into(), SANDPLUG.into());
        user.env.insert("LANGSMITH_TRACING".into(), "false".into());
        user.add_probe(PROBE_POLICY);
        let registry = Registry::start(&mut user);
        if let Some(reference) = registry.as_ref().map(|it| it.name("toolbox:1")) {
            user.run(&["push", "toolbox.wasm", &reference]).ok();
            user.env.insert("TOOLBOX_REFERENCE".into(), reference);
        }
        let package = package("debug/packages", extension).unwrap();
        Some(Self { user, tools, package, _standins: standins, _registry: registry })
    }

    fn copy(&self, folder: &str) {
        for entry in fs::read_dir(workspace().join(folder)).unwrap().flatten() {
            if entry.path().is_file() {
                fs::copy(entry.path(), self.user.path("").join(entry.file_name())).unwrap();
            }
        }
    }

    #[track_caller]
    fn run(&self, command: &mut Command) -> String {
        let ended = Ended::of(self.user.start(command));
        let stdout = String::from_utf8_lossy(&ended.0.stdout).into_owned();
        assert!(ended.0.status.success(), "{stdout}{}", ended.stderr());
        stdout
    }
}

#[test]
fn python_has_the_package_langchain_and_an_mcp_client() {
    let Some(project) = Project::new(PYTHON_FRAMEWORKS, "whl") else { return };
    let (python, bare) = (|| project.tools.command("python"), project.user.path("venv/bin/python"));
    project.run(python().args(["-m", "venv", "--without-pip", "venv"]));
    let mut pip = python();
    pip.args(["-m", "pip", "--python"]).arg(&bare).args(["install", "--no-index"]);
    project.run(pip.arg(&project.package));
    assert_first_examples_run(&project.user, ("python\n", "host/python"), &bare, &["-c"]);
    assert_command_works(&project.user, &project.user.path("venv/bin/sandplug"));

    project.copy("examples/embed-python");
    let printed =
        project.run(Command::new(&bare).args(["embed.py", "toolbox.wasm", "toolbox.toml"]));
    assert_eq!(printed, EXAMPLE_PRINTS);

    project.copy("tests/frameworks/python");
    let site = project
        .run(Command::new(&bare).args(["-c", "import site; print(*site.getsitepackages()[:1])"]));
    project.run(python().args(["-m", "pytest", "-q", "--tb=short"]).env("PYTHONPATH", site.trim()));
    assert!(project.user.sandboxes().is_empty());
}

#[test]
fn node_has_the_package_the_ai_sdk_and_an_mcp_client() {
    let Some(project) = Project::new(NODE_FRAMEWORKS, "tgz") else { return };
    project.user.write("package.json", "{}");
    project.run(
        Command::new("npm").args(["install", "--offline", "--no-audit"]).arg(&project.package),
    );
    let flags = ["--input-type=module", "--eval"];
    assert_first_examples_run(&project.user, ("ts\n", "host/node"), "node".as_ref(), &flags);
    assert_command_works(&project.user, &project.user.path("node_modules/.bin/sandplug"));

    project.copy("examples/embed-node");
    let printed =
        project.run(Command::new("node").args(["embed.mjs", "toolbox.wasm", "toolbox.toml"]));
    assert_eq!(printed, EXAMPLE_PRINTS);

    project.copy("tests/frameworks/node");
    for name in ["node_modules/@modelcontextprotocol", "node_modules/@types", "node_modules/ai"] {
        symlink(NODE_FRAMEWORKS.folder().join(name), project.user.path(name)).unwrap();
    }
    let strictly = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"];
    project.run(project.tools.command("tsc").args(strictly).args(["types.mts", "manual.mts"]));
    // One at a time, since they count the sandboxes of one home.
    for file in [
        "package.test.mjs",
        "toolbox.test.mjs",
        "sandbox.test.mjs",
        "agent.test.mjs",
        "mcp.test.mjs",
    ] {
        project.run(Command::new("node").args(["--expose-gc", "--test-reporter=spec", file]));
    }
    mastra::run_cases(&project.user, "base", "^short:");
    assert!(project.user.sandboxes().is_empty());
}

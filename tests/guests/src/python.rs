//! The Python virtual environments.

use std::{path::Path, process::Command};

use crate::Toolchain;

/// Python with the official SDKs of E2B and Daytona, pytest, ruff and mypy.
pub const PYTHON: Toolchain = Toolchain {
    name: "python",
    pins: "tests/requirements.txt",
    needs: "Python 3.11 or later with `venv` (on Debian, python3-venv)",
    probe: &["python3", "-c", "import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))"],
    install,
    programs: PROGRAMS,
};

/// Python with the official MCP client, `LangChain`, maturin and pytest.
pub const PYTHON_FRAMEWORKS: Toolchain = Toolchain {
    name: "python-frameworks",
    pins: "tests/frameworks/python/requirements.txt",
    ..PYTHON
};

/// Python with Inspect, deepagents, Pydantic AI, the `OpenAI` Agents SDK, and their test suites.
///
/// It stands apart because those suites bring pytest plugins that change how other tests run.
pub const PYTHON_BACKENDS: Toolchain = Toolchain {
    name: "python-backends",
    pins: "tests/frameworks/backends/requirements.txt",
    ..PYTHON
};

/// The last deepagents that its standard tests were written for, as a folder for `PYTHONPATH`.
pub const OLDER_DEEPAGENTS: Toolchain = Toolchain {
    name: "older-deepagents",
    pins: "tests/frameworks/backends/older-deepagents.txt",
    install: |pins, folder| {
        let mut pip = Command::new(PYTHON_BACKENDS.folder().join(PROGRAMS).join("pip"));
        pip.args(["install", "--quiet", "--no-deps", "--requirement"]).arg(pins);
        pip.arg("--target").arg(folder);
        vec![pip]
    },
    ..PYTHON
};

const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };

fn install(pins: &Path, folder: &Path) -> Vec<Command> {
    let mut venv = Command::new("python3");
    venv.args(["-m", "venv"]).arg(folder);
    let mut pip = Command::new(folder.join(PROGRAMS).join("pip"));
    pip.args(["install", "--quiet", "--no-deps", "--requirement"]).arg(pins);
    // Nothing unpinned was installed, so this proves that the pins are complete.
    let mut check = Command::new(pip.get_program());
    check.arg("check");
    vec![venv, pip, check]
}

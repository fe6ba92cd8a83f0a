//! ruff on all Python, and mypy on its source.

use anyhow::Result;
use sandplug_build::Project;
use sandplug_test_guests::{PYTHON, PYTHON_BACKENDS, target_dir, with_project};

use crate::checkout::run;

const KERNELS: &str = "host/sandbox/src/interpreter";
const SDK: &str = "guest-sdk/python";
/// Its generated bindings and its dependency serve all the plugins.
const SCENARIO: &str = "tests/guests/sdk-python";
const PLUGINS: [&str; 5] = [
    SCENARIO,
    "examples/tour-python",
    "host/build/templates/python",
    "plugins/analyst",
    "tests/manual/guest.py",
];

pub(super) fn lint() -> Result<()> {
    let Some(python) = PYTHON.set_up()? else { return Ok(()) };
    run(python.command("ruff").args(["format", "--check"]))?;
    run(python.command("ruff").arg("check"))?;
    let mypy = |settings: &str| {
        let mut mypy = python.command("mypy");
        mypy.args(["--config-file", settings, "--cache-dir"]).arg(target_dir().join("mypy"));
        mypy
    };
    run(&mut mypy("tests/daytona/sdk/mypy.ini"))?;
    run(&mut mypy("tests/e2b/sdk/mypy.ini"))?;
    run(mypy("").args(["--strict", KERNELS]))?;
    if let Some(frameworks) = PYTHON_BACKENDS.set_up()? {
        let mut mypy = mypy("host/python/pyproject.toml");
        mypy.arg("--python-executable").arg(frameworks.command("python").get_program());
        run(mypy.args([
            "host/python/sandplug",
            "examples/embed-python",
            "tests/manual/embedder.py",
        ]))?;
    }

    let Some(()) = with_project(SCENARIO, Project::prepare)? else { return Ok(()) };
    let laid_out = format!("{SCENARIO}/.sandplug");
    let path = format!("{SDK}:{laid_out}/bindings/stubs:{laid_out}/dependencies/site-packages");
    // One at a time, since each is the module `plugin`.
    PLUGINS.iter().try_for_each(|plugin| {
        let mut mypy = mypy(&format!("{SDK}/pyproject.toml"));
        run(mypy.env("MYPYPATH", &path).args([&format!("{SDK}/sandplug_guest"), *plugin]))
    })
}

//! `gofmt` and `go vet`.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use sandplug_build::Project;
use sandplug_test_guests::{with_project, workspace};

use crate::checkout::{run, stdout_of};

const PROJECTS: [&str; 2] = ["examples/tour-go", "tests/guests/sdk-go"];
const TEMPLATE: &str = "host/build/templates/go/main.go";
const SDK: &str = "sandplug.invalid/sandplug";

pub(super) fn lint() -> Result<()> {
    for project in PROJECTS {
        if with_project(project, Project::prepare)?.is_none() {
            return Ok(());
        }
        vet(project, ".")?;
    }
    // These need the generated bindings, so they borrow a project. The bindings are not ours to vet.
    let [project, _] = PROJECTS;
    vet(project, workspace().join(TEMPLATE))?;
    for package in ["", "/internal/abi", "/internal/schema", "/wasihttp"] {
        vet(project, format!("{SDK}{package}"))?;
    }

    let mut gofmt = Command::new("gofmt");
    gofmt
        .args(["-s", "-l", "guest-sdk/go", TEMPLATE])
        .args(PROJECTS)
        .arg("tests/guests/libraries/go")
        .current_dir(workspace());
    let listed = stdout_of(&mut gofmt)?;
    let unformatted: Vec<_> = listed.lines().filter(|path| !path.contains(".sandplug")).collect();
    ensure!(unformatted.is_empty(), "run `gofmt -s -w {}`", unformatted.join(" "));
    Ok(())
}

fn vet(project: &str, package: impl AsRef<Path>) -> Result<()> {
    let mut go = Command::new("go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]).current_dir(workspace().join(project));
    run(go.arg("vet").arg(package.as_ref()))
}

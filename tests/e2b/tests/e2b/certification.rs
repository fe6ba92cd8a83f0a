//! E2B's own Python SDK certifies the stand-in, and is the yardstick for our client's requests.

mod differences;
mod fields;
mod operations;

use std::process::Command;

use sandplug_standin::e2b::{Request, StandIn, routes};
use sandplug_test_guests::{Installed, PYTHON, workspace};

/// Python, pointed at the stand-in and with none of our variables: no proxy, and no real key.
fn python_for(python: &Installed, standin: &StandIn) -> Command {
    let mut command = python.command("python");
    command.current_dir(workspace().join("tests/e2b/sdk")).env_clear().envs(standin.env());
    command.env("TZ", "UTC");
    command.args(["-B", "-X", "utf8"]);
    command
}

#[test]
fn the_official_sdk_passes_on_every_route_of_the_stand_in() {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::start().unwrap();

    let output = python_for(&python, &standin).args(["-m", "pytest", "-q"]).output().unwrap();

    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{stdout}{stderr}");
    let requests = standin.requests();
    let mut idle = routes();
    assert!(!idle.is_empty());
    idle.retain(|(method, path)| !requests.iter().any(|request| is_for(request, method, path)));
    assert!(idle.is_empty(), "the stand-in serves routes that the SDK never drove: {idle:?}");
}

fn is_for(request: &Request, method: &str, route: &str) -> bool {
    let [path, route] = [&request.path, route].map(|it| it.split('/').collect::<Vec<_>>());
    request.method == method
        && path.len() == route.len()
        && path.iter().zip(route).all(|(&got, wanted)| got == wanted || wanted.starts_with('{'))
}

#[test]
fn no_script_runs_the_sdk_with_settings_that_could_lead_elsewhere() {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::start().unwrap();

    for script in [&["-m", "pytest"][..], &["operations.py"], &["bench.py", "1", "1"]] {
        let mut command = python_for(&python, &standin);
        let output = command.args(script).env("E2B_DOMAIN", "other.invalid").output().unwrap();

        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{script:?}");
        assert!(stderr.contains("E2B_DOMAIN must be sbx.invalid"), "{script:?}: {stderr}");
    }
    assert!(standin.requests().is_empty());
}

//! A vendor's own Python SDK certifies a stand-in, and is the yardstick for our client's requests.

#![cfg(target_os = "linux")]
#![allow(
    clippy::indexing_slicing,
    clippy::missing_panics_doc,
    clippy::panic,
    clippy::unwrap_used,
    reason = "only tests call this"
)]

mod comparison;
mod differences;
mod fields;

use std::{collections::BTreeMap, process::Command};

use sandplug_standin::Request;
use sandplug_test_guests::{Installed, workspace};

pub use comparison::Comparison;

/// What is particular to one vendor.
pub struct Vendor {
    /// Its folder under `tests`, which holds `sdk/` and `differences.md`.
    pub folder: &'static str,
    /// The parts of a path that an id follows.
    pub collections: &'static [&'static str],
    /// Whether a field of a request to this path holds what the server issued to that one client.
    /// The stand-in checks such values itself.
    pub is_issued: fn(path: &str, field: &str) -> bool,
    /// Whether a request only waits for a state. Those are not compared.
    pub is_poll: fn(&Request) -> bool,
}

impl Vendor {
    /// Python with a stand-in's variables and none of ours: no proxy, and no real key.
    pub fn python(&self, python: &Installed, env: &BTreeMap<String, String>) -> Command {
        let mut command = python.command("python");
        command.current_dir(workspace().join("tests").join(self.folder).join("sdk"));
        command.env_clear().envs(env).env("TZ", "UTC").args(["-B", "-X", "utf8"]);
        command
    }

    /// Runs the SDK's tests, which must pass. `flags` go to pytest.
    pub fn certify(&self, python: &Installed, env: &BTreeMap<String, String>, flags: &[&str]) {
        let mut pytest = self.python(python, env);
        let output = pytest.args(["-m", "pytest", "-q"]).args(flags).output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success(), "{stdout}{stderr}");
    }

    /// Checks that each script which calls the SDK refuses these variables, in these words.
    pub fn assert_refuses(&self, python: &Installed, env: &BTreeMap<String, String>, words: &str) {
        for script in [&["-m", "pytest"][..], &["operations.py"], &["bench.py", "1", "1"]] {
            let output = self.python(python, env).args(script).output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(!output.status.success() && stderr.contains(words), "{script:?}: {stderr}");
        }
    }
}

/// Checks that there was a request for each route, in which braces stand for one part of a path.
pub fn assert_all_driven<'a>(
    routes: impl IntoIterator<Item = (&'a str, &'a str)>,
    requests: &[Request],
) {
    let mut idle: Vec<_> = routes.into_iter().collect();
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

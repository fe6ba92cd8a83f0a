//! The packages' backends for agent frameworks: a short case of each, and each framework's own suite.
//!
//! The cases, and the lists of those that must fail, are in `tests/frameworks/backends`.

use std::{env, fs};

use sandplug_standin::{
    daytona, e2b,
    engine::{BaseImage, Engine},
    images::{Image, Layer},
};
use sandplug_test_guests::{OLDER_DEEPAGENTS, PYTHON_BACKENDS, package, workspace};

use crate::{
    mastra,
    user::{Ended, User},
};

/// Installs the wheel, and runs pytest with `flags` on the `BACKEND_TARGET` named `target`.
fn pytest(mut user: User, target: &str, flags: &[&str]) {
    let Some(python) = PYTHON_BACKENDS.for_test() else { return };
    let mut pip = python.command("pip");
    pip.args(["install", "--no-index", "--target=site"]);
    Ended::of(user.start(pip.arg(package("debug/packages", "whl").unwrap()))).ok();

    user.env.insert("BACKEND_TARGET".into(), target.into());
    let earlier = user.env.get("PYTHONPATH").map(Into::into);
    let folders = env::join_paths(earlier.into_iter().chain([user.path("site")])).unwrap();
    user.env.insert("PYTHONPATH".into(), folders.display().to_string());
    let mut pytest = python.command("python");
    pytest.args(["-B", "-m", "pytest", "-q"]).args(flags);
    let ended = Ended::of(user.start(pytest.arg(workspace().join("tests/frameworks/backends"))));
    let report = String::from_utf8_lossy(&ended.0.stdout);
    assert!(ended.0.status.success(), "{report}{}", ended.stderr());
    assert!(user.sandboxes().is_empty());
}

fn suites(user: User, target: &str) {
    mastra::run_cases(&user, target, ".");
    pytest(user, target, &[]);
}

#[test]
fn a_short_case_of_each_framework_passes() {
    pytest(User::new(), "base", &["-m", "short"]);
}

fn user_with_an_image() -> User {
    let (mut user, base) = (User::new(), BaseImage::small());
    let image = Image::of([Layer::from_tar(fs::read(&base.tar).unwrap())]);
    let reference = format!("oci://{}", base.reference);
    user.write("image.tar", image.docker_archive(&base.reference));
    user.run(&["image", "import", "image.tar", &reference]).ok();
    user.env.insert("BACKEND_IMAGE".into(), reference);
    user
}

#[test]
#[ignore = "takes minutes"]
fn the_suites_pass_on_an_image() {
    suites(user_with_an_image(), "image");
}

#[test]
#[ignore = "takes minutes"]
fn the_standard_tests_pass_whole_on_the_deepagents_that_they_were_written_for() {
    let Some(_) = OLDER_DEEPAGENTS.for_test() else { return };
    let mut user = user_with_an_image();
    user.env.insert("PYTHONPATH".into(), OLDER_DEEPAGENTS.folder().display().to_string());
    pytest(user, "image", &["--runxfail", "-k", "test_deepagents.py"]);
}

#[test]
#[ignore = "takes minutes"]
fn the_suites_pass_on_base() {
    suites(User::new(), "base");
}

#[test]
#[ignore = "takes minutes"]
fn the_suites_pass_on_docker() {
    let Some(engine) = Engine::shared() else { return };
    let mut user = User::new();
    user.env.extend(engine.env());
    suites(user, "docker");
}

#[test]
#[ignore = "takes minutes"]
fn the_suites_pass_on_e2b() {
    let standin = e2b::StandIn::start().unwrap();
    suites(User::beside(&standin), "e2b");
}

#[test]
#[ignore = "takes minutes"]
fn the_suites_pass_on_daytona() {
    let (mut user, standin) = (User::new(), daytona::StandIn::start().unwrap());
    user.env.extend(standin.env());
    suites(user, "daytona");
}

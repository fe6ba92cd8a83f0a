//! Settings are honoured or refused, and the doctor explains refusals.

use std::fs;

use sandplug_local::Local;
use sandplug_sandbox::{Command, FailureKind, Home, Provider, SandboxSpec};

use crate::fixture::{self, Machine, local_at, public_folder, spec};

#[tokio::test]
async fn a_cap_on_processors_cannot_be_widened() {
    let local = fixture::builder().build().unwrap();
    for spec in [spec(|s| s.size.cpus = Some(1)), spec(|s| s.max_size.cpus = Some(1))] {
        let machine = Machine::with(&local, &spec).await;
        assert_eq!(machine.info().await.unwrap().size.cpus, Some(1));
        assert_eq!(machine.sh("nproc").await, "1\n");
        machine.refuses("taskset ffff true").await;
    }
    Machine::with(&local, &spec(|s| s.max_size.cpus = Some(100_000))).await.sh("true").await;
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_before_anything_is_made() {
    let home = public_folder();
    let refused = [
        ("sandbox.cpus", spec(|s| s.size.cpus = Some(100_000))),
        ("sandbox.gpus", spec(|s| s.placement.gpus = 1)),
    ];
    for (code, spec) in refused {
        let failure = local_at(home.path()).create(&spec).await.err().unwrap();
        assert_eq!((failure.kind(), failure.code()), (FailureKind::Unsupported, code));
    }
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_commands_variables_beat_the_sandboxs_which_beat_the_defaults() {
    let spec = SandboxSpec::default().env("LANG", "C").env("A", "sandbox");
    let machine = Machine::with(&fixture::builder().build().unwrap(), &spec).await;
    let output = machine.run(Command::shell("echo $HOME $LANG $A").env("A", "command")).await;
    assert_eq!(output.stdout, b"/home/user C command\n");
}

#[test]
fn unusable_settings_are_refused_at_once() {
    for folder in ["/", "/proc/self", "/no/such/folder", "/dev/null"] {
        let failure = fixture::builder().read_only(folder).build().unwrap_err();
        assert_eq!(failure.code(), "local.read-only");
        assert!(failure.message().contains(folder));
    }
    let failure = fixture::builder().max_processes(0).build().unwrap_err();
    assert_eq!(failure.code(), "local.max-processes");
}

#[tokio::test]
async fn a_read_only_folder_may_not_show_the_sandboxes_state() {
    let shown = public_folder();
    let home = Home::at(shown.path().join("home"));
    let local = Local::builder().home(home.clone()).read_only(shown.path()).build().unwrap();
    let failure = local.create(&SandboxSpec::default()).await.err().unwrap();
    assert!(failure.message().contains("read-only folder"), "{failure}");
    assert_eq!(fs::read_dir(home.state().join("local")).unwrap().count(), 0);
}

#[tokio::test]
async fn the_doctor_finds_nothing_wrong_here() {
    let home = public_folder();
    let checks = local_at(home.path()).doctor().await;
    assert!(checks.iter().any(|check| check.name == "command"), "{checks:?}");
    assert!(checks.iter().all(|check| check.problem.is_none()), "{checks:?}");
    assert_eq!(fs::read_dir(home.path().join("state/local")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_failed_create_points_to_the_doctor_who_has_the_fix() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let local = local_at(file.path());
    let failure = local.create(&SandboxSpec::default()).await.err().unwrap();
    assert!(failure.message().contains("sandplug doctor"), "{failure}");
    assert!(!failure.message().contains(file.path().to_str().unwrap()), "{failure}");
    let fix = local.doctor().await.into_iter().find_map(|check| check.fix).unwrap();
    assert!(fix.contains("SANDPLUG_HOME"), "{fix}");
}

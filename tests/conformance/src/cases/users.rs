//! Acting as a given user.

use sandplug_sandbox::{Command, FailureKind::Invalid};

use crate::{
    machine::{assert_fails, path},
    trial::Trial,
};

pub(crate) async fn a_command_runs_as_its_user(trial: &Trial) {
    let machine = trial.machine().await;
    for (user, expected) in [("root", "root /root\n"), ("user", "user /home/user\n")] {
        let command = Command::shell("echo $(id -un) $HOME").user(user);
        assert_eq!(machine.stdout(command).await, expected);
    }
    let unknown = Command::shell("touch /tmp/ran").user("nobody-at-all");
    assert_fails(machine.try_run(unknown).await, Invalid, "user.unknown");
    machine.sh("test ! -e /tmp/ran").await;
}

pub(crate) async fn files_are_used_as_a_known_user_only(trial: &Trial) {
    let machine = trial.machine().await;
    let write = async |user, file| machine.files(Some(user))?.write(&path(file), "x".into()).await;
    write("root", "/etc/from-root").await.unwrap();
    assert_eq!(machine.fs().read(&path("/etc/from-root"), 1).await.unwrap(), b"x");

    assert_fails(write("nobody-at-all", "/tmp/stray").await, Invalid, "user.unknown");
    assert!(!machine.fs().exists(&path("/tmp/stray")).await.unwrap());
}

pub(crate) async fn commands_can_change_what_was_written_for_them(trial: &Trial) {
    let machine = trial.machine().await;
    machine.fs().write(&path("made/for/you"), "a".into()).await.unwrap();
    let script = "printf b >> made/for/you; touch made/new; stat -c %U made made/for/you";
    assert_eq!(machine.sh(script).await, "user\nuser\n");
    assert_eq!(machine.fs().read(&path("made/for/you"), 9).await.unwrap(), b"ab");
}

pub(crate) async fn separate_users_have_separate_rights(trial: &Trial) {
    let machine = trial.machine().await;
    let as_root = machine.files(Some("root")).unwrap();
    as_root.write(&path("/tmp/private"), "x".into()).await.unwrap();
    as_root.chmod(&path("/tmp/private"), 0o600).await.unwrap();
    assert_eq!(machine.sh("stat -c %U /tmp/private").await, "root\n");

    let read = Command::new(["cat", "/tmp/private"]);
    assert_eq!(machine.run(read.clone()).await.status.code, Some(1));
    assert_eq!(machine.stdout(read.user("root")).await, "x");
}

//! What a command is given, and what comes back.

use futures::future::join_all;
use sandplug_sandbox::{Command, ExitStatus, FailureKind::Invalid, Program};

use crate::{
    machine::{Machine, assert_fails, assert_killed, path},
    trial::Trial,
};

const AWKWARD: [&str; 9] =
    ["", "a b", "it's", "\"q\"", "$(touch ran) `touch ran`", "*", "-n", "é\n\t\\", "~;#!"];

pub(crate) async fn a_failing_command_is_a_result(trial: &Trial) {
    let machine = trial.machine().await;
    let output = machine.run(Command::shell("printf o; printf e >&2; exit 3")).await;
    assert_eq!(output.status, ExitStatus { code: Some(3), signal: None, timed_out: false });
    assert_eq!((&*output.stdout, &*output.stderr), (&b"o"[..], &b"e"[..]));
    assert_eq!((output.dropped_bytes, output.interrupted), (0, false));
}

pub(crate) async fn an_exit_code_is_not_mistaken_for_a_signal(trial: &Trial) {
    let machine = trial.machine().await;
    for code in [0, 124, 137, 255] {
        let status = machine.run(Command::shell(format!("exit {code}"))).await.status;
        assert_eq!(status, ExitStatus { code: Some(code), signal: None, timed_out: false });
    }
    let status = machine.run(Command::shell("kill -KILL $$")).await.status;
    assert_killed(status, 9);
    assert!(!status.timed_out);
}

pub(crate) async fn arguments_arrive_exactly(trial: &Trial) {
    let machine = trial.machine().await;
    let argv = ["printf", "%s\\0"].into_iter().chain(AWKWARD);
    assert_eq!(machine.stdout(Command::new(argv)).await, AWKWARD.join("\0") + "\0");
    machine.sh("test ! -e ran").await;
}

pub(crate) async fn variables_arrive_exactly_and_over_the_sandboxs_own(trial: &Trial) {
    let value = AWKWARD.concat();
    let spec = trial.spec().env("SHARED", &value).env("BOTH", "sandbox");
    let machine = Machine(trial.create(&spec).await.unwrap());
    let print = Command::shell(r#"printf '%s|' "$SHARED" "$BOTH" "${OWN-unset}""#);

    let own = print.clone().env("BOTH", "").env("OWN", &value);
    assert_eq!(machine.stdout(own).await, format!("{value}||{value}|"));
    assert_eq!(machine.stdout(print).await, format!("{value}|sandbox|unset|"));
}

pub(crate) async fn commands_start_at_home_or_where_they_are_told(trial: &Trial) {
    let machine = trial.machine().await;
    assert_eq!(machine.sh("pwd; echo $HOME; id -un").await, "/home/user\n/home/user\nuser\n");

    machine.sh(r#"mkdir "it's \$here"; touch file; cd /tmp"#).await;
    let there = Command::new(["pwd"]).cwd(path("it's $here"));
    assert_eq!(machine.stdout(there).await, "/home/user/it's $here\n");
    assert_eq!(machine.sh("pwd").await, "/home/user\n");
}

pub(crate) async fn a_missing_working_folder_runs_nothing(trial: &Trial) {
    let machine = trial.machine().await;
    let command = Command::shell("touch ~/ran").cwd(path("nope"));
    assert_fails(machine.try_run(command).await, Invalid, "command.cwd");
    machine.sh("test ! -e ran").await;
}

pub(crate) async fn a_missing_program_exits_with_127(trial: &Trial) {
    let machine = trial.machine().await;
    for program in ["no-such-program", "/no/such/program", "echo hello"] {
        assert_eq!(machine.run(Command::new([program])).await.status.code, Some(127), "{program}");
    }
}

pub(crate) async fn a_program_is_found_on_the_commands_path(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh(r"mkdir bin; printf '#!/bin/sh\necho mine' > bin/tool; chmod +x bin/tool").await;
    let on_path = Command::new(["tool"]).env("PATH", "/home/user/bin:/usr/bin:/bin");
    assert_eq!(machine.stdout(on_path).await, "mine\n");
    assert_eq!(machine.stdout(Command::new(["./tool"]).cwd(path("bin"))).await, "mine\n");
}

pub(crate) async fn only_a_login_shell_reads_the_profile(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("echo 'export PROFILE_READ=yes' | tee .profile > .bash_profile").await;
    for shell in ["bash", "sh"] {
        for (login, expected) in [(true, "yes"), (false, "no")] {
            let script = "echo ${0##*/} ${PROFILE_READ-no}".into();
            let program = Program::Shell { script, shell: shell.into(), login };
            assert_eq!(machine.stdout(program.into()).await, format!("{shell} {expected}\n"));
        }
    }
}

pub(crate) async fn a_long_script_runs_and_an_impossible_one_is_refused(trial: &Trial) {
    let machine = trial.machine().await;
    let long = format!("printf {} | wc -c", "x".repeat(100_000));
    assert_eq!(machine.sh(&long).await, "100000\n");
    for script in ["x".repeat(200_000), "echo \0".into()] {
        assert_fails(machine.try_run(Command::shell(script)).await, Invalid, "command.invalid");
    }
}

pub(crate) async fn simultaneous_commands_keep_their_own_output(trial: &Trial) {
    let machine = trial.machine().await;
    let command = |n| machine.run(Command::shell(format!("echo {n}; exit {n}")));
    for (n, output) in (0..).zip(join_all((0..16).map(command)).await) {
        assert_eq!((output.status.code, output.stdout), (Some(n), format!("{n}\n").into_bytes()));
    }
}

pub(crate) async fn a_background_child_neither_delays_the_result_nor_dies(trial: &Trial) {
    let machine = trial.machine().await;
    assert_eq!(machine.sh("sleep 900 & echo $! > pid; echo up").await, "up\n");
    assert_eq!(machine.alive(&machine.sh("cat pid").await).await, 1);
}

pub(crate) async fn a_working_folder_that_cannot_be_entered_is_named(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("touch file; mkdir -m 0 closed").await;
    for name in ["file", "closed", "missing"] {
        let failure = machine.try_run(Command::shell("true").cwd(path(name))).await.unwrap_err();
        assert_eq!((failure.kind(), failure.code()), (Invalid, "command.cwd"), "{failure}");
        assert!(failure.message().contains(name) && failure.message().len() < 150, "{failure}");
    }
}

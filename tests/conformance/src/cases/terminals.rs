//! Processes on a pseudo-terminal.

use sandplug_sandbox::{
    Command, FailureKind::Invalid, ProcessEvent, Signal, Terminal, TerminalSize,
};

use crate::{
    machine::{assert_fails, assert_killed, path, read_until},
    trial::Trial,
};

fn on_terminal(script: &str) -> Command {
    Command::shell(script).terminal(Terminal::new(24, 80))
}

pub(crate) async fn a_terminal_has_its_size_and_carries_both_outputs(trial: &Trial) {
    let machine = trial.machine().await;
    let script = "[ -t 0 -a -t 1 -a -t 2 ] && stty size < /dev/tty; echo $WORD $PWD >&2; exit 7";
    let output = machine.run(on_terminal(script).env("WORD", "in").cwd(path("/tmp"))).await;
    assert_eq!(String::from_utf8_lossy(&output.stdout), "24 80\r\nin /tmp\r\n");
    assert_eq!((output.status.code, output.stderr.len()), (Some(7), 0));
    assert_eq!(machine.sh("[ -t 0 -o -t 1 -o -t 2 ] || echo pipes").await, "pipes\n");
}

pub(crate) async fn output_just_before_the_exit_is_not_lost(trial: &Trial) {
    let machine = trial.machine().await;
    let text = machine.stdout(on_terminal("seq 20000")).await;
    assert!(text.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=20_000));
}

pub(crate) async fn input_is_echoed_and_ends_with_ctrl_d(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(on_terminal("echo up; tr a-z A-Z")).await;
    assert!(process.is_terminal());
    read_until(&process, "up\r\n").await;
    assert_fails(process.close_stdin().await, Invalid, "terminal.close-stdin");

    process.write("hello\r\x04").await.unwrap();
    let output = process.finish().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "hello\r\nHELLO\r\n");
    assert!(output.status.success());
}

pub(crate) async fn ctrl_c_interrupts(trial: &Trial) {
    let machine = trial.machine().await;
    let script = "trap 'exit 42' INT; echo up; while :; do sleep 0.1; done";
    let process = machine.spawn(on_terminal(script)).await;
    read_until(&process, "up\r\n").await;
    process.write("\x03").await.unwrap();
    assert_eq!(process.wait().await.unwrap().code, Some(42));
}

pub(crate) async fn a_resize_is_announced(trial: &Trial) {
    let machine = trial.machine().await;
    let script = "trap 'stty size' WINCH; echo up; while :; do sleep 0.1; done";
    let process = machine.spawn(on_terminal(script)).await;
    read_until(&process, "up\r\n").await;
    assert_fails(process.resize(TerminalSize { rows: 0, cols: 1 }).await, Invalid, "terminal.size");
    process.resize(TerminalSize { rows: 50, cols: 132 }).await.unwrap();
    read_until(&process, "50 132\r\n").await;
}

pub(crate) async fn a_raw_terminal_passes_every_byte_from_the_start(trial: &Trial) {
    let machine = trial.machine().await;
    let command = Command::new(["head", "-c", "256"]).terminal(Terminal::new(24, 80).raw());
    let process = machine.spawn(command).await;
    let bytes: Vec<u8> = (0..=255).collect();
    process.write(bytes.clone()).await.unwrap();
    let output = process.finish().await.unwrap();
    assert_eq!((output.status.code, output.stdout), (Some(0), bytes));
}

pub(crate) async fn a_terminal_is_listed_and_can_be_reattached(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(on_terminal("echo up; read word; echo [$word] $(stty size)")).await;
    read_until(&process, "up\r\n").await;
    drop(process);

    let listed = machine.processes().unwrap().list().await.unwrap();
    assert!(listed.len() == 1 && listed[0].terminal, "{listed:?}");
    let process = machine.attach(&listed[0].id).await;
    assert!(process.is_terminal());
    process.resize(TerminalSize { rows: 30, cols: 100 }).await.unwrap();
    process.write("back\r").await.unwrap();
    read_until(&process, "[back] 30 100\r\n").await;
    assert!(matches!(process.read(1).await, Ok(ProcessEvent::Exited(status)) if status.success()));
}

pub(crate) async fn killing_a_shell_ends_its_jobs(trial: &Trial) {
    let machine = trial.machine().await;
    let process =
        machine.spawn(on_terminal("set -m; trap '' HUP; sleep 900 & echo $$ $!; wait")).await;
    let pids = read_until(&process, "\n").await;
    assert_eq!(machine.alive(&pids).await, 2);
    process.signal(Signal::Kill).await.unwrap();
    assert_killed(process.wait().await.unwrap(), 9);
    machine.await_death(&pids).await;
}

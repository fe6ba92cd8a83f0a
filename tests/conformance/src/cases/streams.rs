//! A process's input and output.

use std::time::Duration;

use futures::future::join;
use sandplug_sandbox::{Command, FailureKind::Conflict, ProcessEvent, Stdin};

use crate::{
    machine::{assert_fails, eventually, noise, read_until},
    trial::Trial,
};

pub(crate) async fn a_character_split_between_writes_stays_whole(trial: &Trial) {
    let machine = trial.machine().await;
    let script = r"printf '\360\237'; sleep 0.2; printf '\246\200'";
    assert_eq!(machine.sh(script).await, "\u{1f980}");
    let process = machine.spawn(Command::shell(script)).await;
    assert_eq!(read_until(&process, "\u{1f980}").await, "\u{1f980}");
}

pub(crate) async fn every_byte_value_survives_both_outputs(trial: &Trial) {
    let machine = trial.machine().await;
    let bytes: Vec<u8> = (0..=255).collect();
    let command = Command::shell("cat > f; cat f; cat f >&2");
    let output = machine.run(command.stdin(Stdin::Bytes(bytes.clone().into()))).await;
    assert_eq!((&output.stdout, &output.stderr), (&bytes, &bytes));
}

pub(crate) async fn stdin_has_ended_unless_it_is_asked_for(trial: &Trial) {
    let machine = trial.machine().await;
    assert_eq!(machine.sh("wc -c").await, "0\n");
    let nothing = Command::shell("wc -c").stdin(Stdin::Bytes(Vec::new().into()));
    assert_eq!(machine.stdout(nothing).await, "0\n");

    let process = machine.spawn(Command::new(["sleep", "900"])).await;
    assert_fails(process.write("x").await, Conflict, "process.stdin-closed");
}

pub(crate) async fn input_larger_than_any_pipe_flows_while_output_does(trial: &Trial) {
    let machine = trial.machine().await;
    let input = noise(3 << 20);
    let output = machine.run(Command::new(["cat"]).stdin(Stdin::Bytes(input.clone().into()))).await;
    assert!(output.stdout == input, "{} bytes came back, not the same", output.stdout.len());
}

pub(crate) async fn a_program_may_stop_reading_early(trial: &Trial) {
    let machine = trial.machine().await;
    let input = Stdin::Bytes(vec![b'x'; 3 << 20].into());
    assert_eq!(machine.stdout(Command::new(["head", "-c", "2"]).stdin(input)).await, "xx");
}

pub(crate) async fn an_open_stdin_holds_a_conversation_until_it_is_closed(trial: &Trial) {
    let machine = trial.machine().await;
    let script = Command::shell("cat; echo closed; sleep 900");
    let process = machine.spawn(script.stdin(Stdin::Open)).await;
    for line in ["no newline", "second\n"] {
        process.write(line).await.unwrap();
        assert_eq!(read_until(&process, line).await, line);
    }
    process.close_stdin().await.unwrap();
    assert_eq!(read_until(&process, "\n").await, "closed\n");
    process.close_stdin().await.unwrap();
    assert_fails(process.write("late").await, Conflict, "process.stdin-closed");
}

pub(crate) async fn an_ended_process_repeats_its_end_and_takes_no_input(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::shell("printf abc; exit 4").stdin(Stdin::Open)).await;
    let status = process.wait().await.unwrap();
    assert_eq!(status.code, Some(4));
    assert_eq!(process.read(2).await.unwrap(), ProcessEvent::Stdout("ab".into()));
    assert_eq!(process.read(2).await.unwrap(), ProcessEvent::Stdout("c".into()));
    for _ in 0..2 {
        assert_eq!(process.read(2).await.unwrap(), ProcessEvent::Exited(status));
    }
    assert_fails(process.write("late").await, Conflict, "process.stdin-closed");
    process.close_stdin().await.unwrap();
}

pub(crate) async fn closing_its_output_does_not_end_a_process(trial: &Trial) {
    let machine = trial.machine().await;
    let output = machine.run(Command::shell("exec >&- 2>&-; sleep 0.5; exit 5")).await;
    assert_eq!(output.status.code, Some(5));
}

pub(crate) async fn a_blocked_write_holds_up_nothing_else(trial: &Trial) {
    let machine = trial.machine().await;
    let script = "head -c 1 > /dev/null; touch full; until [ -e go ]; do sleep 0.1; done; wc -c";
    let process = machine.spawn(Command::shell(script).stdin(Stdin::Open)).await;
    let release = machine.sh("until [ -e full ]; do sleep 0.1; done; touch go");
    join(process.write(vec![0; 2_000_001]), release).await.0.unwrap();
    process.close_stdin().await.unwrap();
    assert_eq!(process.finish().await.unwrap().stdout, b"2000000\n");
}

pub(crate) async fn a_slow_reader_loses_nothing(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::new(["seq", "200000"]).max_output(4096)).await;
    process.readable().await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    let mut lines = Vec::new();
    while let ProcessEvent::Stdout(chunk) = process.read(1000).await.unwrap() {
        lines.extend(chunk);
    }
    let numbers = str::from_utf8(&lines).unwrap().lines().map(|line| line.parse::<u32>().unwrap());
    assert!(numbers.eq(1..=200_000), "the {} bytes that came are not the sequence", lines.len());
}

pub(crate) async fn a_process_that_nobody_reads_still_finishes(trial: &Trial) {
    let machine = trial.machine().await;
    let script = Command::shell("head -c 4000000 /dev/zero; touch done");
    let process = machine.spawn(script.max_output(1000)).await;
    let is_done = Command::shell("test -e done");
    eventually("it finishes", async || machine.run(is_done.clone()).await.status.success()).await;
    let output = process.finish().await.unwrap();
    assert_eq!((output.stdout.len(), output.dropped_bytes), (1000, 3_999_000));
}

pub(crate) async fn a_flood_of_32_mib_is_counted_and_dropped(trial: &Trial) {
    flood(trial, 32 << 20).await;
}

pub(crate) async fn a_flood_of_1_gib_is_counted_and_dropped(trial: &Trial) {
    flood(trial, 1 << 30).await;
}

async fn flood(trial: &Trial, bytes: u64) {
    let machine = trial.machine().await;
    let command = Command::shell(format!("head -c {bytes} /dev/zero")).max_output(1 << 20);
    let output = machine.run(command).await;
    assert!(output.status.success(), "{:?}", output.status);
    assert_eq!((output.stdout.len(), output.dropped_bytes), (1 << 20, bytes - (1 << 20)));
}

pub(crate) async fn the_streams_can_be_opened_by_name(trial: &Trial) {
    let machine = trial.machine().await;
    let script = "(set -e; : < /dev/stdin; echo out > /dev/stdout; echo warn > /dev/stderr)";
    let settings = sandplug_sandbox::SessionSpec::default();
    let session = machine.processes().unwrap().open_session(&settings).await.unwrap();
    for command in [Command::shell(script), Command::shell(script).session(session)] {
        let output = machine.run(command).await;
        assert_eq!((&*output.stdout, &*output.stderr), (&b"out\n"[..], &b"warn\n"[..]));
    }
    let reading = Command::new(["cat", "/dev/stdin"]).stdin(Stdin::Bytes("in".into()));
    assert_eq!(machine.stdout(reading).await, "in");
    let on_terminal = Command::shell(script).terminal(sandplug_sandbox::Terminal::new(24, 80));
    assert_eq!(machine.stdout(on_terminal).await, "out\r\nwarn\r\n");
}

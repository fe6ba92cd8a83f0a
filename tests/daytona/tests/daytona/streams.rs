//! Output over streams that are cut, stall or have lost their start.

use std::time::Duration;

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use sandplug_daytona::DaytonaSandbox;
use sandplug_sandbox::{
    Command,
    FailureKind::{Timeout, Unavailable},
    Output, Process, Processes, Sandbox, Stdin, Terminal,
};
use sandplug_standin::daytona::{Fault, Rule, StandIn};

use crate::rig::{Rig, assert_fails, eventually, sh};

fn log_of(sandbox: &DaytonaSandbox, process: &Process) -> Rule {
    Rule::on("GET", format!("/toolbox/{}/processes/{}/logs", sandbox.id(), process.id()))
}

/// Starts a script with open stdin. Nothing follows its log yet.
async fn unattended(sandbox: &DaytonaSandbox, script: &str) -> Process {
    let process =
        sandbox.commands().spawn(&Command::shell(script).stdin(Stdin::Open)).await.unwrap();
    process.detach();
    process
}

async fn replayed(sandbox: &DaytonaSandbox, process: &Process) -> sandplug_sandbox::Result<Output> {
    sandbox.commands().replay(process.id(), usize::MAX).await?.finish().await
}

#[track_caller]
fn assert_whole(output: &Output, stdout: &[u8], stderr: &[u8]) {
    assert!(output.stdout == stdout && output.stderr == stderr, "the output differs");
    assert_eq!((output.status.code, output.interrupted, output.dropped_bytes), (Some(3), false, 0));
}

#[test]
fn a_live_stream_that_is_cut_anywhere_loses_and_repeats_nothing() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rig = Rig::new();
    let sandbox = runtime.block_on(rig.sandbox());
    let writes =
        vec(prop_oneof![4 => vec(any::<u8>(), 1..200), 1 => vec(any::<u8>(), 1..50_000)], 1..8);
    let cuts = vec((prop_oneof![0..2000_usize, 0..100_000_usize], any::<bool>()), 1..=3);
    let config = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    };

    let outcome = TestRunner::new(config).run(&(writes, cuts), |(writes, cuts)| {
        runtime.block_on(async {
            let process = unattended(&sandbox, "tee /dev/stderr; exit 3").await;
            for (after_bytes, cleanly) in cuts {
                rig.standin
                    .inject(log_of(&sandbox, &process), Fault::Truncate { after_bytes, cleanly });
            }
            let follower = sandbox.commands().replay(process.id(), usize::MAX).await.unwrap();
            for bytes in &writes {
                follower.write(bytes.clone()).await.unwrap();
            }
            follower.close_stdin().await.unwrap();

            assert_whole(&follower.finish().await.unwrap(), &writes.concat(), &writes.concat());
            rig.standin.clear_faults();
        });
        Ok(())
    });
    outcome.unwrap();
}

#[tokio::test]
async fn a_cut_at_each_byte_of_one_stream_changes_nothing() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let script =
        r"printf '\360\237'; sleep 0.1; printf e >&2; sleep 0.1; printf '\246\200'; exit 3";
    let process = unattended(&sandbox, script).await;
    replayed(&sandbox, &process).await.unwrap();

    for after_bytes in 0.. {
        rig.standin.take_requests();
        let cleanly = after_bytes % 2 == 0;
        rig.standin.inject(log_of(&sandbox, &process), Fault::Truncate { after_bytes, cleanly });

        assert_whole(&replayed(&sandbox, &process).await.unwrap(), "🦀".as_bytes(), b"e");
        if cleanly && rig.sent("GET", "/logs").len() == 1 {
            return assert!(after_bytes > 500, "the whole stream had {after_bytes} bytes");
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_after_every_frame_or_split_anywhere_still_arrives() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let expected = sh(&sandbox, "seq 50000").await;
    let process = unattended(&sandbox, "seq 50000; exit 3").await;

    for fault in [Fault::End { after_frames: 2 }, Fault::Split { seed: 6 }] {
        rig.standin.inject(log_of(&sandbox, &process).always(), fault);
        assert_whole(&replayed(&sandbox, &process).await.unwrap(), expected.as_bytes(), b"");
        rig.standin.clear_faults();
    }
}

#[tokio::test]
async fn a_stream_that_never_gets_to_its_end_is_a_failure_with_the_output_so_far() {
    for (fault, kind, code) in [
        (Fault::Stall { after_frames: 1 }, Timeout, "process.stalled"),
        (Fault::End { after_frames: 1 }, Unavailable, "process.connection-lost"),
    ] {
        let rig = Rig::new();
        let sandbox = rig.sandbox().await;
        // The first stream brings `a`, and the later ones nothing.
        let later = match fault {
            Fault::Stall { .. } => Fault::Stall { after_frames: 0 },
            _ => Fault::End { after_frames: 0 },
        };
        rig.standin.inject(Rule::on("GET", "/toolbox"), fault);
        let command = Command::shell("read; printf a; sleep 600").stdin(Stdin::Open);
        let process =
            sandbox.commands().spawn(&command.timeout(Duration::from_secs(2))).await.unwrap();
        eventually(async || !rig.sent("GET", "/logs").is_empty()).await;
        rig.standin.inject(log_of(&sandbox, &process).always(), later);
        process.write("\n").await.unwrap();

        assert_fails(process.finish().await, kind, code);
        assert_eq!(
            process.read(9).await.unwrap(),
            sandplug_sandbox::ProcessEvent::Stdout("a".into())
        );
    }
}

#[tokio::test]
async fn output_that_daytona_has_evicted_is_an_interruption() {
    let rig = Rig::with(StandIn::builder().max_log_bytes(100_000), |client| client);
    let sandbox = rig.sandbox().await;
    let process = unattended(&sandbox, "seq 100000").await;
    eventually(async || sandbox.commands().list().await.unwrap().is_empty()).await;

    let output = replayed(&sandbox, &process).await.unwrap();

    assert!(output.interrupted && output.status.success());
    assert!(output.stdout.ends_with(b"\n100000\n") && output.stdout.len() <= 100_000);
}

#[tokio::test]
async fn a_start_whose_answer_is_lost_is_never_repeated() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin.inject(Rule::on("POST", "/toolbox"), Fault::DropAnswer);

    let lost = sandbox.commands().run(&Command::shell("echo x >> ran")).await;

    assert_fails(lost, Unavailable, "provider.unreachable");
    assert_eq!(rig.sent("POST", "/processes").len(), 1);
}

#[tokio::test]
async fn a_terminals_socket_carries_bytes_both_ways_and_can_replay() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let command = Command::shell("printf early; head -c 256").terminal(Terminal::new(24, 80).raw());
    let terminal = sandbox.commands().spawn(&command).await.unwrap();
    let (every_byte, mut seen): (Vec<u8>, _) = ((0..=255).collect(), Vec::new());

    let mut socket = sandbox.commands().terminal_socket(terminal.id(), true).await.unwrap();
    socket.write(every_byte.clone()).await.unwrap();
    while let Some(bytes) = socket.read().await.unwrap() {
        seen.extend(bytes);
    }

    assert_eq!(seen, [&b"early"[..], &every_byte].concat());
    assert!(terminal.wait().await.unwrap().success());
}

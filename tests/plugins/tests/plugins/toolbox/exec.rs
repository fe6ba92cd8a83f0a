use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use super::start;

#[tokio::test]
async fn a_failing_command_is_a_result() {
    let mut rig = start().await;
    let outcome = rig.ok("exec", json!({ "command": "printf o; printf e >&2; exit 3" })).await;
    let expected = json!({
        "exit_code": 3,
        "timed_out": false,
        "stdout": "o",
        "stderr": "e",
        "dropped_bytes": 0,
    });
    assert_eq!(outcome, expected);
    rig.close().await;
}

#[tokio::test]
async fn settings_apply_to_one_command_and_stay_data() {
    let mut rig = start().await;
    let input = json!({
        "command": "echo \"$A\" $PWD; cat",
        "env": { "A": "$(id) 'é'" },
        "cwd": "/tmp",
        "stdin": "a\r\nb",
    });
    assert_eq!(rig.ok("exec", input).await["stdout"], "$(id) 'é' /tmp\na\r\nb");
    assert_eq!(rig.sh("echo \"[$A]\" $PWD; wc -c").await, "[] /home/user\n0\n");
    rig.fails("exec", json!({ "command": "true", "cwd": "nope" }), "command.cwd").await;
    rig.close().await;
}

#[tokio::test]
async fn a_character_split_across_writes_stays_whole() {
    let mut rig = start().await;
    assert_eq!(rig.sh(r"printf '\360\237'; sleep 0.2; printf '\246\200'").await, "🦀");
    rig.close().await;
}

#[tokio::test]
async fn a_background_child_neither_holds_the_call_nor_dies_with_it() {
    let mut rig = start().await;
    assert_eq!(rig.sh("sleep 3000 & echo $! > pid; echo up").await, "up\n");
    rig.sh("kill -0 $(cat pid)").await;
    rig.close().await;
}

#[tokio::test]
async fn a_timeout_returns_the_output_so_far() {
    let mut rig = start().await;
    let input = json!({ "command": "echo a; sleep 600; echo b", "timeout_ms": 2000 });
    let outcome = rig.ok("exec", input).await;
    assert_eq!((&outcome["timed_out"], &outcome["exit_code"]), (&json!(true), &json!(null)));
    assert_eq!(outcome["stdout"], "a\n");
    rig.close().await;
}

#[tokio::test]
async fn a_flood_is_cut_between_characters_and_counted() {
    let mut rig = start().await;

    // The full gibibyte takes minutes through a debug build of an HTTP stand-in.
    let in_full = rig.provider.name() == "local" || sandplug_test_guests::wants_slow_tests();
    let size: u32 = if in_full { 1 << 30 } else { 1 << 25 };
    let zeros = rig.ok("exec", json!({ "command": format!("head -c {size} /dev/zero") })).await;
    let kept = zeros["stdout"].as_str().unwrap().matches('\0').count();
    assert!((30_000..=32_768).contains(&zeros.to_string().len()));
    assert_eq!(
        (&zeros["exit_code"], &zeros["dropped_bytes"]),
        (&json!(0), &json!(size as usize - kept))
    );

    let command = r"yes € | tr -d '\n' | head -c 3000000";
    let euros = rig.ok("exec", json!({ "command": command })).await;
    let text = euros["stdout"].as_str().unwrap();
    assert!(text.starts_with('€') && text.ends_with('€') && !text.contains('\u{fffd}'));
    assert_eq!(euros["dropped_bytes"], 3_000_000 - text.matches('€').count() * 3);
    rig.close().await;
}

#[tokio::test]
async fn stdin_can_be_far_larger_than_a_pipe() {
    let mut rig = start().await;
    let input = json!({ "command": "wc -c", "stdin": "x".repeat(20 << 20) });
    assert_eq!(rig.ok("exec", input).await["stdout"], "20971520\n");
    rig.close().await;
}

#[tokio::test]
async fn long_output_keeps_the_start_and_the_end_of_each_stream() {
    let mut rig = start().await;
    let command = "seq 300000; echo '1 failed'; echo 'fatal: why' >&2";
    let outcome = rig.ok("exec", json!({ "command": command })).await;
    let text = outcome["stdout"].as_str().unwrap();
    assert!(text.starts_with("1\n2\n") && text.ends_with("300000\n1 failed\n"));
    assert!(text.contains(&format!("\n[{} bytes left out; to see all", outcome["dropped_bytes"])));
    assert_eq!(outcome["stderr"], "fatal: why\n");
    rig.close().await;
}

#[tokio::test]
async fn a_crash_names_its_signal_and_keeps_what_python_printed() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let mut rig = start().await;
    let command = "cd /tmp && python3 -c 'import os; print(1); os.kill(os.getpid(), 11)'";
    let crash = rig.ok("exec", json!({ "command": command })).await;
    assert_eq!(
        json!([crash["exit_code"], crash["signal"], crash["stdout"]]),
        json!([null, "SIGSEGV", "1\n"])
    );
    assert!(rig.ok("exec", json!({ "command": "exit 139" })).await.get("signal").is_none());

    let command = "python3 -c 'import time; print(2); time.sleep(600)'";
    let late = rig.ok("exec", json!({ "command": command, "timeout_ms": 3000 })).await;
    assert_eq!(
        json!([late["timed_out"], late["signal"], late["stdout"]]),
        json!([true, null, "2\n"])
    );
    rig.close().await;
}

#[tokio::test]
async fn a_search_for_processes_does_not_find_its_own_shell() {
    if !machine_has("pgrep -V") {
        return;
    }
    let mut rig = start().await;
    let script = "pgrep -f no-such-worker && echo running; pgrep -f sleep; pkill -f no-such-worker
                  env | grep SANDPLUG_; echo $# $(printf %s \"it's\")";
    assert_eq!(rig.sh(script).await, "0 it's\n");
    assert_eq!(rig.sh("sleep 77 >&- & sleep 1; pgrep -cf 'sleep 77'").await, "1\n");
    rig.close().await;
}

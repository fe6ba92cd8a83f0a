use serde_json::{Value, json};
use tokio::time::timeout;

use super::super::rig::{MAX_WAIT, Rig};
use super::start;

async fn open(rig: &mut Rig, command: impl Into<Value>) -> Value {
    let input = json!({ "rows": 24, "cols": 80, "command": command.into() });
    rig.ok("terminal_open", input).await["id"].take()
}

/// Reads a terminal until its output holds `wanted`, and returns that output.
async fn read_until(rig: &mut Rig, id: &Value, wanted: &str) -> String {
    let mut output = String::new();
    let reading = async {
        while !output.contains(wanted) {
            let screen = rig.ok("terminal_send", json!({ "id": id, "wait_ms": 20 })).await;
            output += screen["output"].as_str().unwrap();
        }
    };
    assert!(timeout(MAX_WAIT, reading).await.is_ok(), "no `{wanted}` in {output:?}");
    output
}

/// Types, and waits for the program to end.
async fn finish(rig: &mut Rig, id: &Value, text: &str) -> Value {
    rig.ok("terminal_send", json!({ "id": id, "text": text, "wait_ms": 60_000 })).await
}

#[tokio::test]
async fn a_shell_keeps_its_state_resizes_and_reports_its_exit() {
    let mut rig = start().await;
    let id = open(&mut rig, Value::Null).await;
    rig.ok("terminal_send", json!({ "id": id, "text": "n=6\n", "wait_ms": 0 })).await;
    rig.ok("terminal_send", json!({ "id": id, "cols": 120, "wait_ms": 0 })).await;

    let last = finish(&mut rig, &id, "stty size; exit $((n + 1))\n").await;

    assert!(last["output"].as_str().unwrap().contains("24 120\r\n"), "{last}");
    assert_eq!((&last["exit_code"], &last["exited"]), (&json!(7), &json!(true)));
    let again = finish(&mut rig, &id, "too late\n").await;
    assert_eq!((&again["output"], &again["exit_code"]), (&json!(""), &json!(7)));
    rig.close().await;
}

#[tokio::test]
async fn a_character_split_across_calls_stays_whole() {
    let mut rig = start().await;
    let id = open(&mut rig, r"stty -echo; printf 'a\360\237'; read; printf '\246\200'").await;
    assert_eq!(read_until(&mut rig, &id, "a").await, "a");
    assert_eq!(finish(&mut rig, &id, "\n").await["output"], "🦀");
    rig.close().await;
}

#[tokio::test]
async fn ctrl_c_ends_a_program_without_an_exit_code() {
    let mut rig = start().await;
    let id = open(&mut rig, "echo ready; exec sleep 600").await;
    read_until(&mut rig, &id, "ready").await;
    let last = finish(&mut rig, &id, "\u{3}").await;
    assert_eq!((&last["exit_code"], &last["exited"]), (&json!(null), &json!(true)));
    rig.close().await;
}

#[tokio::test]
async fn long_output_comes_in_parts() {
    let mut rig = super::start_sized("256KiB").await;
    let id = open(&mut rig, r"yes € | tr -d '\n' | head -c 300000").await;

    let (first, second) = (finish(&mut rig, &id, "").await, finish(&mut rig, &id, "").await);

    assert_eq!((&first["truncated"], &first["exited"]), (&json!(true), &json!(false)));
    assert_eq!((&second["truncated"], &second["exited"]), (&json!(false), &json!(true)));
    let output = [&first, &second].map(|screen| screen["output"].as_str().unwrap()).concat();
    assert!(output == "€".repeat(100_000));
    rig.close().await;
}

#[tokio::test]
async fn closing_kills_the_program_and_forgets_the_id() {
    let mut rig = start().await;
    let id = open(&mut rig, "trap '' HUP; echo $$ > pid; echo ready; sleep 600").await;
    read_until(&mut rig, &id, "ready").await;

    rig.ok("terminal_close", json!({ "id": id })).await;

    rig.sh("timeout 60 tail -s 0.01 --pid $(cat pid) -f /dev/null").await;
    rig.fails("terminal_send", json!({ "id": id }), "terminal.not-found").await;
    rig.close().await;
}

#[tokio::test]
async fn ended_terminals_make_room_and_live_ones_are_capped() {
    let mut rig = start().await;
    let ended = open(&mut rig, "true").await;
    finish(&mut rig, &ended, "").await;
    for _ in 0..32 {
        open(&mut rig, "cat").await;
    }
    rig.fails("terminal_open", json!({ "rows": 24, "cols": 80 }), "terminal.too-many").await;
    rig.close().await;
}

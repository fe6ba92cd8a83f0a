//! Recordings in the terminal.

use std::fs;

use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use super::{assert_has_line, exec, hostile_calls, record};
use crate::user::{PROBE, User};

#[test]
fn commands_files_and_denials_are_rows_with_their_outcomes() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let user = User::new();
    record(
        &user,
        &[
            exec("echo $((6 * 7)); echo $((8 * 9)) >&2; exit 3"),
            exec("kill -9 $$"),
            exec("seq 100000"),
            ("run_code", json!({ "code": "print(5 * 5)\n1 / 0" })),
            ("write_file", json!({ "path": "notes", "text": "hello" })),
            ("write_file", json!({ "path": "/etc/hosts", "text": "" })),
        ],
    );
    let timeline = user.run(&["show", "run.recording"]).ok();
    for words in [
        &["Recording of toolbox"][..],
        &["0:0", "call", "exec"],
        &["command", "echo $((6 * 7))", "→ exit 3", "sandbox 1"],
        &["stdout │ 42"],
        &["stderr │ 72"],
        &["command", "kill -9 $$", "→ signal 9"],
        &["lines left out", "575.1 KiB"],
        &["│ 100000"],
        &["cell", "print(5 * 5) …", "→ ZeroDivisionError"],
        &["stdout │ 25"],
        &["file", "write", "notes"],
        &["content │ hello"],
        &["file", "/etc/hosts", "→ denied: policy.files.write"],
        &["end", "write_file", "→ denied: policy.files.write"],
    ] {
        assert_has_line(&timeline, words);
    }
    assert!(!timeline.contains("wasi:") && timeline.lines().count() < 250, "{timeline}");
}

#[test]
fn requests_and_logs_are_rows_and_any_other_function_has_a_general_form() {
    let (user, web) = (User::new(), Web::start(|_| Reply::new(404, "no such page")).unwrap());
    let other = Web::start(|_| Reply::new(200, "")).unwrap();
    user.add_probe(&format!("[sandboxes]\n[volumes]\n[http]\nallow = ['{}']", web.address()));
    let steps = json!([
        { "do": "http", "url": web.url(), "path": "a?b=c" },
        { "do": "create-volume" },
        { "do": "log", "text": "halfway" },
        { "do": "print", "text": "ab", "times": 2 },
        { "do": "http", "url": other.url() },
    ]);
    user.run(&[&PROBE[..], &["steps", &steps.to_string(), "--record", "run.recording"]].concat());
    let timeline = user.run(&["show", "run.recording"]).ok();
    assert_has_line(&timeline, &["http", &format!("GET {}/a?b=c", web.url()), "→ 404"]);
    assert_has_line(&timeline, &["response │ no such page"]);
    assert_has_line(&timeline, &["log info", "halfway"]);
    assert_has_line(&timeline, &["stdout │ abab"]);
    assert_has_line(&timeline, &["volumes", "create-volume", "→ \""]);
    assert_has_line(&timeline, &["http", &other.url(), "→ denied: policy.http.allow"]);
}

#[test]
fn hostile_text_can_neither_steer_the_terminal_nor_fake_a_row() {
    let user = User::new();
    record(&user, &hostile_calls());
    for file in ["run.recording", "audit.jsonl"] {
        let timeline = user.run(&["show", file]).ok();
        let acts = |it: char| it != '\n' && it.is_control() || "\u{202e}\u{2028}".contains(it);
        assert!(!timeline.contains(acts), "{timeline:?}");
        assert_has_line(&timeline, &["│ ", "\\u001b[2J\\u009b31m\\u202e\\u2028"]);
        assert_has_line(&timeline, &["│ 0:00.000       forged\\u000drow"]);
        assert!(!timeline.contains("\n0:00.000       forged"), "{timeline}");
    }
}

#[test]
fn a_recording_that_is_cut_or_damaged_is_shown_up_to_there() {
    let user = User::new();
    record(&user, &[exec("echo first"), exec("echo second")]);
    let mut bytes = fs::read(user.path("run.recording")).unwrap();
    let last = bytes.len() - 1;
    user.write("cut", &bytes[..last]);
    let timeline = user.run(&["show", "cut"]).ok();
    assert_has_line(&timeline, &["stdout │ second"]);
    assert_has_line(&timeline, &["note", "ends in the middle of a call"]);

    bytes[last] ^= 1;
    user.write("damaged", bytes);
    let ended = user.run(&["show", "damaged"]);
    assert!(ended.0.status.code() == Some(2) && ended.stderr().contains("is damaged"), "{ended:?}");
    assert_has_line(&String::from_utf8_lossy(&ended.0.stdout), &["stdout │ second"]);

    user.write("newer", "sandplug recording 99\n");
    user.run(&["show", "newer"]).assert_refused(2, &["newer release"]);
}

use std::io::{BufRead, Write};

use rustix::process::Signal;
use serde_json::json;

use crate::desk::{Conversation, Desk, Ended, TOOLBOX, eventually, send};

#[test]
fn a_signal_cancels_the_call_and_leaves_nothing() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let desk = Desk::new();
        let input = json!({ "command": desk.sleeper() }).to_string();
        let child = desk.spawn(&[&TOOLBOX[..], &["exec", &input]].concat());
        eventually(|| desk.sleeper_runs());
        // Twice, as a supervisor that signals both a process and its group does.
        send(signal, &child);
        send(signal, &child);
        let ended = Ended::of(child);
        assert_eq!((ended.0.status.code(), ended.0.stdout.len()), (Some(status), 0), "{ended:?}");
        desk.assert_nothing_is_left();
    }
}

#[test]
fn ctrl_c_ends_a_wait_for_input_or_for_a_reader() {
    for stalls_on_output in [false, true] {
        let desk = Desk::new();
        let mut conversation = desk.converse(&[]);
        if stalls_on_output {
            conversation.send("exec", &json!({ "command": "seq 100000" }));
            conversation.answers.fill_buf().unwrap();
        }
        send(Signal::INT, &conversation.child);
        let _stdin = conversation.child.stdin.take();
        assert_eq!(conversation.child.wait().unwrap().code(), Some(130));
        desk.assert_nothing_is_left();
    }
}

#[test]
fn a_closed_stdout_is_an_error_and_leaves_nothing() {
    let desk = Desk::new();
    let Conversation { mut child, answers } = desk.converse(&[]);
    drop(answers);
    let call = br#"{"tool": "exec", "input": {"command": "true"}}"#;
    child.stdin.as_mut().unwrap().write_all(call).unwrap();
    Ended::of(child).assert_refused(1, &["cannot write the output"]);
    desk.assert_nothing_is_left();
}

use std::io::{BufRead, Write};

use rustix::process::Signal;
use serde_json::json;

use crate::user::{Conversation, Ended, TOOLBOX, User, eventually, send};

#[test]
fn a_signal_cancels_the_call_and_leaves_nothing() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let user = User::new();
        let input = json!({ "command": user.sleeper() }).to_string();
        let child = user.spawn(&[&TOOLBOX[..], &["exec", &input]].concat());
        eventually(|| user.sleeper_runs());
        // Twice, as a supervisor that signals both a process and its group does.
        send(signal, &child);
        send(signal, &child);
        let ended = Ended::of(child);
        assert_eq!((ended.0.status.code(), ended.0.stdout.len()), (Some(status), 0), "{ended:?}");
        user.assert_nothing_is_left();
    }
}

#[test]
fn ctrl_c_ends_a_wait_for_input_or_for_a_reader() {
    for stalls_on_output in [false, true] {
        let user = User::new();
        let mut conversation = user.start_toolbox(&[]);
        if stalls_on_output {
            conversation.send("exec", &json!({ "command": "seq 100000" }));
            conversation.answers.fill_buf().unwrap();
        }
        send(Signal::INT, &conversation.child);
        let _stdin = conversation.child.stdin.take();
        assert_eq!(conversation.child.wait().unwrap().code(), Some(130));
        user.assert_nothing_is_left();
    }
}

#[test]
fn a_closed_stdout_is_an_error_and_leaves_nothing() {
    let user = User::new();
    let Conversation { mut child, answers } = user.start_toolbox(&[]);
    drop(answers);
    let call = br#"{"tool": "exec", "input": {"command": "true"}}"#;
    child.stdin.as_mut().unwrap().write_all(call).unwrap();
    Ended::of(child).assert_refused(1, &["cannot write the output"]);
    user.assert_nothing_is_left();
}

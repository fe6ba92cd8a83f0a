use serde_json::{Value, json};

use crate::user::{Ended, TOOLBOX, User};

fn answers(ended: &Ended) -> Vec<Value> {
    ended.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_call_is_answered_before_the_next_is_read() {
    let user = User::new();
    let mut conversation = user.start_toolbox(&[]);
    conversation.exec(&format!("echo kept > note; {} &", user.sleeper()));
    assert_eq!(conversation.exec("cat note")["ok"]["stdout"], "kept\n");
    Ended::of(conversation.child).ok();
    user.assert_nothing_is_left();
}

#[test]
fn a_bom_crlf_and_blank_lines_change_nothing() {
    let user = User::new();
    let write = r#"{"tool": "write_file", "input": {"path": "a", "text": "é"}}"#;
    let read = r#"{"tool": "read_file", "input": {"path": "a"}}"#;
    user.write("clean", format!("{write}\n{read}\n"));
    user.write("saved", format!("\u{feff}\r\n{write}\r\n\r\n \t\r\n{read}"));

    let clean = answers(&user.toolbox(&["--calls", "clean"]));
    assert_eq!(json!([clean[0]["ok"]["size"], clean[1]["ok"]["text"]]), json!([2, "é"]));
    assert_eq!(answers(&user.toolbox(&["--calls", "saved"])), clean);
}

#[test]
fn a_bad_line_is_answered_and_costs_nothing() {
    let user = User::new();
    let lines = [
        r#"{"tool": "write_file", "input": {"path": "a", "text": "kept"}}"#,
        "not json",
        r#"{"tool": "exec", "inptu": {}}"#,
        &"x".repeat(65 << 20),
        r#"{"tool": "nope"}"#,
        r#"{"tool": "exec"}"#,
        r#"{"tool": "read_file", "input": {"path": "a"}}"#,
    ];
    let answers =
        answers(&user.feed(&[&TOOLBOX[..], &["--calls", "-"]].concat(), lines.join("\n")));
    assert_eq!(answers.len(), lines.len());
    for (answer, (kind, code, word)) in answers[1..].iter().zip([
        ("invalid", "call.invalid", "line 2"),
        ("invalid", "call.invalid", "inptu"),
        ("invalid", "call.invalid", "64 MiB"),
        ("not-found", "tool.unknown", "nope"),
        ("invalid", "tool.input", "command"),
    ]) {
        let error = &answer["error"];
        assert!(error["kind"] == kind && error["code"] == code, "{answer}");
        assert!(error["message"].as_str().unwrap().contains(word), "{answer}");
    }
    assert_eq!(answers[6]["ok"]["text"], "kept");
}

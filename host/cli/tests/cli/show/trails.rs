//! Audit trails in the terminal, and files that are neither those nor recordings.

use std::io::Read;

use pty_process::{
    Size,
    blocking::{Command, open},
};
use serde_json::json;

use super::{assert_has_line, exec, record};
use crate::user::{Ended, SANDPLUG, User};

/// As release 0.1.0 writes it.
pub(super) const EVENT: &str = r#"{"version":1,"time":"2026-12-25T20:01:45.120Z","plugin":"toolbox","tenant":"default","instance":"4242-1","action":"files.write","sandbox":"k3x9","target":"/etc/hosts","denied":"policy.files.write"}"#;

#[test]
fn a_decision_and_its_outcome_share_a_row() {
    let user = User::new();
    let denied = ("write_file", json!({ "path": "/etc/hosts", "text": "" }));
    record(&user, &[exec("exit 3"), exec("kill -9 $$"), denied]);
    let timeline = user.run(&["show", "audit.jsonl"]).ok();
    assert_has_line(&timeline, &["processes.", "exit 3", "→ exit 3", "s, sandbox "]);
    assert_has_line(&timeline, &["kill -9", "→ signal 9"]);
    assert_has_line(&timeline, &["tool.call", "write_file", "→ denied: policy.files.write"]);
    assert_eq!(timeline.matches("tool.call").count(), 3, "{timeline}");
}

#[test]
fn line_ends_a_bom_blank_lines_and_a_torn_end_change_nothing() {
    let user = User::new();
    let show = |trail: String| user.feed(&["show", "/dev/stdin"], trail).ok();
    let plain = show(format!("{EVENT}\n{EVENT}\n"));
    assert_has_line(&plain, &["instance", "4242-1 of toolbox", "2026-12-25"]);
    assert_has_line(&plain, &["20:01:45.120", "/etc/hosts", "denied: policy.files.write", "k3x9"]);
    assert_eq!(show(format!("\u{feff}{EVENT}\r\n\r\n \n{EVENT}")), plain);
    for length in 0..EVENT.len() {
        assert_eq!(show(format!("\n{EVENT}\n{EVENT}\n{}", &EVENT[..length])), plain, "{length}");
    }
}

#[test]
fn a_damaged_line_is_named_and_the_rest_is_shown() {
    let user = User::new();
    user.write("trail", format!("{EVENT}\n{}\n{{\"ver{EVENT}\n{EVENT}\n", "x".repeat(3 << 20)));
    let ended = user.run(&["show", "trail"]);
    assert!(ended.0.status.code() == Some(2) && ended.stderr().contains("line 2"), "{ended:?}");
    let timeline = String::from_utf8_lossy(&ended.0.stdout);
    assert_has_line(&timeline, &["Line 3 is not an audit event"]);
    assert_eq!(timeline.matches("/etc/hosts").count(), 2, "{timeline}");
}

#[test]
fn any_other_file_is_refused_and_leaves_no_page() {
    let user = User::new();
    user.write("empty", "");
    user.write("other.json", "{\"version\": 2}\n");
    user.write("newer", EVENT.replace("\"version\":1", "\"version\":2"));
    for (file, words) in [
        ("absent", "cannot read absent"),
        ("home", "cannot read home"),
        ("empty", "has no events"),
        ("newer", "newer release"),
        ("other.json", "neither a recording nor an audit trail"),
        ("toolbox.wasm", "neither a recording nor an audit trail"),
        ("/dev/zero", "neither a recording nor an audit trail"),
    ] {
        user.run(&["show", file, "--html", "page.html"]).assert_refused(2, &[words]);
        assert!(!user.path("page.html").exists());
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let user = User::new();
    user.write("trail", format!("{EVENT}\n").repeat(10_000));
    let mut child = user.spawn(&["show", "trail"]);
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let ended = Ended::of(child);
    assert!(ended.0.status.success() && ended.stderr().is_empty(), "{ended:?}");
}

#[test]
fn a_line_too_long_for_the_terminal_goes_on_away_from_the_margin() {
    let user = User::new();
    user.write("trail", EVENT.replace("/etc/hosts", &"界".repeat(100)));
    let (mut pty, pts) = open().unwrap();
    pty.resize(Size::new(24, 60)).unwrap();
    let mut child = Command::new(SANDPLUG).arg("show").arg(user.path("trail")).spawn(pts).unwrap();
    let mut bytes = Vec::new();
    // A terminal ends with an error.
    let _ = pty.read_to_end(&mut bytes);
    assert!(child.wait().unwrap().success());
    let timeline = String::from_utf8(bytes).unwrap();
    assert_eq!(timeline.matches('界').count(), 100);
    let fits = |line: &str| line.chars().count() + line.matches('界').count() <= 60;
    assert!(timeline.lines().all(|line| fits(line) && !line.starts_with('界')), "{timeline}");
}

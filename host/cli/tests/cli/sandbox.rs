use rustix::process::Signal;
use serde_json::json;

use crate::desk::{Desk, Ended, PROBE, eventually, send};

#[test]
fn a_plugins_sandbox_can_be_listed_entered_and_killed() {
    let desk = Desk::new();
    let mut conversation = desk.converse(&["--tenant", "acme"]);
    conversation.exec("echo theirs > note");
    let [sandbox] = &desk.sandboxes()[..] else { panic!("not one sandbox") };
    assert!(sandbox["plugin"] == "toolbox" && sandbox["tenant"] == "acme", "{sandbox}");
    let id = sandbox["id"].as_str().unwrap();
    let table = desk.run(&["sandbox", "list", "--provider", "local"]).ok();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(5).collect();
    assert_eq!(row, [id, "running", "base", "toolbox", "acme"]);

    assert_eq!(desk.run(&["sandbox", "exec", id, "--", "cat", "note"]).ok(), "theirs\n");
    let late = ["sandbox", "exec", id, "--read-only", ".", "--", "true"];
    desk.run(&late).assert_refused(2, &["--read-only"]);

    let child = desk.spawn(&["sandbox", "exec", id, "--", "bash", "-c", &desk.sleeper()]);
    eventually(|| desk.sleeper_runs());
    send(Signal::INT, &child);
    assert_eq!(Ended::of(child).0.status.code(), Some(130));
    eventually(|| !desk.sleeper_runs());
    assert_eq!(desk.sandboxes().len(), 1);

    desk.run(&["sandbox", "kill", "nope", id]).assert_refused(2, &["nope"]);
    desk.assert_only_hosts_are_left(1);
    Ended::of(conversation.child).ok();
    desk.assert_nothing_is_left();
}

#[test]
fn a_resting_sandbox_is_listed_and_resumed() {
    let desk = Desk::new();
    desk.add_probe("[sandboxes]");
    let mut run = desk.calls(&PROBE);
    let created = run.call("steps", &json!([{ "do": "create" }]));
    let id = created["ok"].as_str().unwrap();
    let state = || desk.sandboxes()[0]["state"].clone();

    desk.run(&["sandbox", "pause", id]).ok();
    assert_eq!(state(), "paused");
    desk.run(&["sandbox", "exec", id, "--", "true"]).assert_refused(1, &["resume"]);
    desk.run(&["sandbox", "resume", id, "--lifetime", "0s"]).assert_refused(2, &["30m"]);
    desk.run(&["sandbox", "resume", id]).ok();
    assert_eq!(state(), "running");

    run.call("steps", &json!([{ "do": "stop" }]));
    assert_eq!(state(), "stopped");
    desk.run(&["sandbox", "resume", id, "--lifetime", "1m"]).ok();
    desk.run(&["sandbox", "exec", id, "--", "true"]).ok();

    for action in ["pause", "resume"] {
        desk.run(&["sandbox", action, "nope"]).assert_refused(2, &["nope"]);
    }
    Ended::of(run.child).ok();
    desk.assert_nothing_is_left();
}

#[test]
fn a_sandbox_that_will_never_end_is_listed_so() {
    let desk = Desk::new();
    let mut child = desk.spawn(&["sandbox", "exec", "--", "bash", "-c", &desk.sleeper()]);
    eventually(|| desk.sleeper_runs());
    child.kill().unwrap();
    child.wait().unwrap();
    let listed = desk.sandboxes().remove(0);
    let id = listed["id"].as_str().unwrap();
    assert!(listed["expires_at"].is_string(), "{listed}");

    desk.run(&["sandbox", "pause", id]).ok();
    assert_eq!(desk.sandboxes()[0]["expires_at"], json!(null));
    assert!(desk.run(&["sandbox", "list"]).ok().ends_with(" never\n"));
    desk.run(&["sandbox", "kill", id]).ok();
    desk.assert_nothing_is_left();
}

#[test]
fn a_lent_sandbox_is_worked_in_and_outlives_the_run() {
    let desk = Desk::new();
    let mut owner = desk.converse(&[]);
    let loan = format!("workspace={}", desk.sandboxes()[0]["id"].as_str().unwrap());

    desk.toolbox(&["exec", r#"{"command": "printf hi > note"}"#, "--lend", &loan]).ok();
    desk.toolbox(&["pause", "--lend", &loan]).assert_refused(3, &["lent"]);
    assert_eq!(owner.exec("cat note")["ok"]["stdout"], "hi");
    Ended::of(owner.child).ok();
    desk.assert_nothing_is_left();
}

#[test]
fn exec_passes_bytes_and_the_status_through_a_temporary_sandbox() {
    let desk = Desk::new();
    let input: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let script = format!("{} & cat; printf %s \"$0\" >&2; exit 7", desk.sleeper());
    let ended = desk.feed(&["sandbox", "exec", "--", "bash", "-c", &script, "a $b"], &input);
    assert_eq!((ended.0.status.code(), ended.stderr()), (Some(7), "a $b".into()));
    assert!(ended.0.stdout == input);
    desk.assert_nothing_is_left();
}

#[test]
fn exec_stops_when_its_reader_does() {
    let desk = Desk::new();
    let mut child = desk.spawn(&["sandbox", "exec", "--", "yes"]);
    drop(child.stdout.take());
    Ended::of(child).assert_refused(1, &["cannot write the output"]);
    desk.assert_nothing_is_left();
}

#[test]
fn doctor_finds_nothing_wrong_and_leaves_nothing() {
    let desk = Desk::new();
    assert!(desk.run(&["doctor"]).ok().starts_with("ok "));
    desk.assert_nothing_is_left();
}

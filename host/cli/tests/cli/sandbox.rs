use rustix::process::Signal;
use serde_json::json;

use crate::user::{Ended, PROBE, User, eventually, send};

#[test]
fn a_plugins_sandbox_can_be_listed_entered_and_killed() {
    let user = User::new();
    let mut conversation = user.start_toolbox(&["--tenant", "acme"]);
    conversation.exec("echo theirs > note");
    let [sandbox] = &user.sandboxes()[..] else { panic!("not one sandbox") };
    assert!(sandbox["plugin"] == "toolbox" && sandbox["tenant"] == "acme", "{sandbox}");
    let id = sandbox["id"].as_str().unwrap();
    let table = user.run(&["sandbox", "list", "--provider", "local"]).ok();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(5).collect();
    assert_eq!(row, [id, "running", "base", "toolbox", "acme"]);

    assert_eq!(user.run(&["sandbox", "exec", id, "--", "cat", "note"]).ok(), "theirs\n");
    let late = ["sandbox", "exec", id, "--read-only", ".", "--", "true"];
    user.run(&late).assert_refused(2, &["--read-only"]);

    let child = user.spawn(&["sandbox", "exec", id, "--", "bash", "-c", &user.sleeper()]);
    eventually(|| user.sleeper_runs());
    send(Signal::INT, &child);
    assert_eq!(Ended::of(child).0.status.code(), Some(130));
    eventually(|| !user.sleeper_runs());
    assert_eq!(user.sandboxes().len(), 1);

    user.run(&["sandbox", "kill", "nope", id]).assert_refused(2, &["nope"]);
    user.assert_only_hosts_are_left(1);
    Ended::of(conversation.child).ok();
    user.assert_nothing_is_left();
}

#[test]
fn a_resting_sandbox_is_listed_and_resumed() {
    let user = User::new();
    user.add_probe("[sandboxes]");
    let mut run = user.calls(&PROBE);
    let created = run.call("steps", &json!([{ "do": "create" }]));
    let id = created["ok"].as_str().unwrap();
    let state = || user.sandboxes()[0]["state"].clone();

    user.run(&["sandbox", "pause", id]).ok();
    assert_eq!(state(), "paused");
    user.run(&["sandbox", "exec", id, "--", "true"]).assert_refused(1, &["resume"]);
    user.run(&["sandbox", "resume", id, "--lifetime", "0s"]).assert_refused(2, &["30m"]);
    user.run(&["sandbox", "resume", id]).ok();
    assert_eq!(state(), "running");

    run.call("steps", &json!([{ "do": "stop" }]));
    assert_eq!(state(), "stopped");
    user.run(&["sandbox", "resume", id, "--lifetime", "1m"]).ok();
    user.run(&["sandbox", "exec", id, "--", "true"]).ok();

    for action in ["pause", "resume"] {
        user.run(&["sandbox", action, "nope"]).assert_refused(2, &["nope"]);
    }
    Ended::of(run.child).ok();
    user.assert_nothing_is_left();
}

#[test]
fn a_sandbox_that_will_never_end_is_listed_so() {
    let user = User::new();
    let mut child = user.spawn(&["sandbox", "exec", "--", "bash", "-c", &user.sleeper()]);
    eventually(|| user.sleeper_runs());
    child.kill().unwrap();
    child.wait().unwrap();
    let listed = user.sandboxes().remove(0);
    let id = listed["id"].as_str().unwrap();
    assert!(listed["expires_at"].is_string(), "{listed}");

    user.run(&["sandbox", "pause", id]).ok();
    assert_eq!(user.sandboxes()[0]["expires_at"], json!(null));
    assert!(user.run(&["sandbox", "list"]).ok().ends_with(" never\n"));
    user.run(&["sandbox", "kill", id]).ok();
    user.assert_nothing_is_left();
}

#[test]
fn a_lent_sandbox_is_worked_in_and_outlives_the_run() {
    let user = User::new();
    let mut owner = user.start_toolbox(&[]);
    let loan = format!("workspace={}", user.sandboxes()[0]["id"].as_str().unwrap());

    user.toolbox(&["exec", r#"{"command": "printf hi > note"}"#, "--lend", &loan]).ok();
    user.toolbox(&["pause", "--lend", &loan]).assert_refused(3, &["lent"]);
    assert_eq!(owner.exec("cat note")["ok"]["stdout"], "hi");
    Ended::of(owner.child).ok();
    user.assert_nothing_is_left();
}

#[test]
fn exec_passes_bytes_and_the_status_through_a_temporary_sandbox() {
    let user = User::new();
    let input: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let script = format!("{} & cat; printf %s \"$0\" >&2; exit 7", user.sleeper());
    let ended = user.feed(&["sandbox", "exec", "--", "bash", "-c", &script, "a $b"], &input);
    assert_eq!((ended.0.status.code(), ended.stderr()), (Some(7), "a $b".into()));
    assert!(ended.0.stdout == input);
    user.assert_nothing_is_left();
}

#[test]
fn exec_stops_when_its_reader_does() {
    let user = User::new();
    let mut child = user.spawn(&["sandbox", "exec", "--", "yes"]);
    drop(child.stdout.take());
    Ended::of(child).assert_refused(1, &["cannot write the output"]);
    user.assert_nothing_is_left();
}

#[test]
fn doctor_finds_nothing_wrong_and_leaves_nothing() {
    let user = User::new();
    assert!(user.run(&["doctor"]).ok().starts_with("ok "));
    user.assert_nothing_is_left();
}

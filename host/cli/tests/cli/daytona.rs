//! `--provider daytona`, against the stand-in.

use sandplug_standin::daytona::StandIn;
use serde_json::json;

use crate::desk::{Desk, Ended};

const DAYTONA: [&str; 2] = ["--provider", "daytona"];

#[test]
fn a_plugin_runs_there_and_its_sandbox_is_listed_entered_and_killed() {
    let (standin, mut desk) = (StandIn::start().unwrap(), Desk::new());
    desk.env = standin.env();
    let sandbox = |args: &[&str]| desk.run(&[&["sandbox"], &DAYTONA[..], args].concat());
    let mut conversation = desk.converse(&[&DAYTONA[..], &["--audit", "audit"]].concat());
    let variables = conversation.exec("env").to_string();

    let listed = sandbox(&["list", "--json"]).json();
    let id = listed[0]["id"].as_str().unwrap();
    assert_eq!((&listed[0]["plugin"], standin.sandbox_ids()), (&json!("toolbox"), vec![id.into()]));
    assert_eq!(sandbox(&["exec", id, "--", "echo", "hi"]).ok(), "hi\n");
    sandbox(&["kill", id]).ok();
    assert_eq!(conversation.exec("true")["error"]["code"], "sandbox.gone");

    let (ended, audit) =
        (Ended::of(conversation.child), std::fs::read_to_string(desk.path("audit")));
    let seen = format!("{variables}{ended:?}{}", audit.unwrap());
    assert!(seen.contains("HOME=") && !seen.contains(&desk.env["DAYTONA_API_KEY"]));
    ended.ok();
}

#[test]
fn a_missing_or_incomplete_credential_is_bad_usage() {
    let mut desk = Desk::new();
    let exec = [&["exec", r#"{"command": "true"}"#], &DAYTONA[..]].concat();
    desk.toolbox(&exec).assert_refused(2, &["DAYTONA_API_KEY"]);

    desk.env.insert("DAYTONA_JWT_TOKEN".into(), "jwt".into());
    desk.toolbox(&exec).assert_refused(2, &["DAYTONA_PROJECT_ID"]);
}

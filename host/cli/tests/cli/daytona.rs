//! `--provider daytona`, against the stand-in.

use sandplug_standin::daytona::StandIn;
use serde_json::json;

use crate::user::{Ended, User};

const DAYTONA: [&str; 2] = ["--provider", "daytona"];

#[test]
fn a_plugin_runs_there_and_its_sandbox_is_listed_entered_and_killed() {
    let (standin, mut user) = (StandIn::start().unwrap(), User::new());
    user.env = standin.env();
    let sandbox = |args: &[&str]| user.run(&[&["sandbox"], &DAYTONA[..], args].concat());
    let mut conversation = user.start_toolbox(&[&DAYTONA[..], &["--audit", "audit"]].concat());
    let variables = conversation.exec("env").to_string();

    let listed = sandbox(&["list", "--json"]).json();
    let id = listed[0]["id"].as_str().unwrap();
    assert_eq!((&listed[0]["plugin"], standin.sandbox_ids()), (&json!("toolbox"), vec![id.into()]));
    assert_eq!(sandbox(&["exec", id, "--", "echo", "hi"]).ok(), "hi\n");
    sandbox(&["kill", id]).ok();
    assert_eq!(conversation.exec("true")["error"]["code"], "sandbox.gone");

    let (ended, audit) =
        (Ended::of(conversation.child), std::fs::read_to_string(user.path("audit")));
    let seen = format!("{variables}{ended:?}{}", audit.unwrap());
    assert!(seen.contains("HOME=") && !seen.contains(&user.env["DAYTONA_API_KEY"]));
    ended.ok();
}

#[test]
fn a_missing_or_incomplete_credential_is_bad_usage() {
    let mut user = User::new();
    let exec = [&["exec", r#"{"command": "true"}"#], &DAYTONA[..]].concat();
    user.toolbox(&exec).assert_refused(2, &["DAYTONA_API_KEY"]);

    user.env.insert("DAYTONA_JWT_TOKEN".into(), "jwt".into());
    user.toolbox(&exec).assert_refused(2, &["DAYTONA_PROJECT_ID"]);
}

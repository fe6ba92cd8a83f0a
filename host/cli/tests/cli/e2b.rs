//! `--provider e2b`, against the stand-in.

use sandplug_standin::e2b::StandIn;
use serde_json::json;

use crate::user::{E2B, User};

#[test]
fn a_plugin_runs_there_and_never_meets_the_key() {
    let standin = StandIn::start().unwrap();
    let user = User::beside(&standin);

    let ended =
        user.toolbox(&[&["exec", r#"{"command": "env"}"#, "--audit", "audit"], &E2B[..]].concat());
    assert_eq!(ended.json()["exit_code"], 0);
    let audit = std::fs::read_to_string(user.path("audit")).unwrap();
    assert!(!format!("{ended:?}{audit}").contains(&user.env["E2B_API_KEY"]));
    assert!(standin.requests().iter().any(|request| request.method == "DELETE"));
    assert!(standin.sandbox_ids().is_empty());
}

#[test]
fn its_sandboxes_are_listed_entered_and_killed() {
    let standin = StandIn::start().unwrap();
    let user = User::beside(&standin);
    let sandbox = |args: &[&str]| user.run(&[&["sandbox"], &E2B[..], args].concat());
    let mut conversation = user.start_toolbox(&E2B);

    let listed = sandbox(&["list", "--json"]).json();
    let id = listed[0]["id"].as_str().unwrap();
    assert_eq!((&listed[0]["plugin"], standin.sandbox_ids()), (&json!("toolbox"), vec![id.into()]));
    assert_eq!(sandbox(&["exec", id, "--", "echo", "hi"]).ok(), "hi\n");
    sandbox(&["kill", id]).ok();
    assert_eq!(conversation.exec("true")["error"]["code"], "sandbox.gone");
    crate::user::Ended::of(conversation.child).ok();
}

#[test]
fn a_missing_key_and_a_local_setting_are_bad_usage() {
    let user = User::new();
    let exec = [&["exec", r#"{"command": "true"}"#], &E2B[..]].concat();

    user.toolbox(&exec).assert_refused(2, &["E2B_API_KEY"]);
    user.toolbox(&[&exec[..], &["--read-only", "."]].concat()).assert_refused(2, &["--read-only"]);
}

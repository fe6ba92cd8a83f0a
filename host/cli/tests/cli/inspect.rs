use crate::user::User;

#[test]
fn the_overview_shows_what_the_json_holds() {
    let user = User::new();
    let json = user.run(&["inspect", "toolbox.wasm", "--json"]).json();
    let text = user.run(&["inspect", "toolbox.wasm"]).ok();
    assert_eq!(json["name"], "toolbox");
    assert!(json["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "exec"));
    assert!(text.contains("\n  exec(command, "), "{text}");
    for shown in [&json["digest"], &json["warnings"][0]] {
        assert!(text.contains(shown.as_str().unwrap()), "{shown} is not in {text}");
    }
}

#[test]
fn the_suggested_policy_runs_the_plugin() {
    let user = User::new();
    user.write("toolbox.toml", user.run(&["inspect", "toolbox.wasm", "--policy-only"]).ok());
    assert_eq!(user.toolbox(&["exec", r#"{"command": "echo hi"}"#]).json()["stdout"], "hi\n");
}

use crate::user::{SANDPLUG, User};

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

#[test]
fn a_plugin_runs_where_the_address_space_has_no_room_for_the_pool() {
    let user = User::new();
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -v 67108864 && exec "$0" inspect toolbox.wasm"#, SANDPLUG]);

    let output = user.start(&mut limited).wait_with_output().unwrap();

    assert!(String::from_utf8_lossy(&output.stdout).contains("\n  exec(command, "), "{output:?}");
}

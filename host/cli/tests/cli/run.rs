use std::{
    fs,
    io::{BufRead, BufReader},
};

use rustix::process::Signal;
use sandplug_test_guests::workspace;
use serde_json::{Value, json};

use crate::user::{Ended, TOOLBOX, User, send};

fn check<'a>(input: &'a str, dir: &'a str) -> Vec<&'a str> {
    vec!["run", "repo-check.wasm", "check", input, "--policy", "repo-check.toml", "--dir", dir]
}

#[test]
fn a_failing_command_is_a_result_on_one_line() {
    let user = User::new();
    let ended = user.toolbox(&["exec", r#"{"command": "printf o; printf e >&2; exit 3"}"#]);
    let result = ended.json();
    assert_eq!(
        json!([result["exit_code"], result["stdout"], result["stderr"]]),
        json!([3, "o", "e"])
    );
    assert_eq!(ended.ok().lines().count(), 1);
    user.assert_nothing_is_left();
}

#[test]
fn input_comes_from_a_file_or_stdin_however_it_was_saved() {
    let user = User::new();
    let input = "\u{feff}\r\n{\r\n  \"command\": \"echo café\"\r\n}\r\n\r\n";
    user.write("input.json", input);
    assert_eq!(user.toolbox(&["exec", "@input.json"]).json()["stdout"], "café\n");
    assert_eq!(
        user.feed(&[&TOOLBOX[..], &["exec", "-"]].concat(), input).json()["stdout"],
        "café\n"
    );
}

#[test]
fn a_tool_that_fails_exits_with_1() {
    let user = User::new();
    user.toolbox(&["read_file", r#"{"path": "nope"}"#]).assert_refused(1, &["nope"]);
    user.assert_nothing_is_left();
}

#[test]
fn the_demo_project_passes_and_quiet_shows_nothing() {
    let user = User::new();
    user.add_plugin("repo-check");
    let dir = format!("repo={}", workspace().join("examples/demo-project").display());
    let args = check(r#"{"command": "./test.sh"}"#, &dir);

    let ended = user.run(&args);
    assert_eq!(ended.json()["passed"], true);
    assert!(ended.stderr().contains("ok      1994 is MCMXCIV\n"), "{ended:?}");
    let quiet = user.run(&[&args[..], &["--quiet"]].concat());
    assert_eq!((quiet.json(), quiet.stderr()), (ended.json(), String::new()));
    user.assert_nothing_is_left();
}

#[test]
fn output_is_live_whole_and_harmless() {
    let user = User::new();
    user.add_plugin("repo-check");
    fs::create_dir(user.path("repo")).unwrap();
    let script =
        r"printf '>\033]0;x\a\302\233\360\237'; sleep 0.2; printf '\246\200\r'; sleep 0.2; echo";
    let input = json!({ "command": format!("{script}; {}", user.sleeper()) }).to_string();

    let mut child = user.spawn(&check(&input, "repo=repo"));
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let shown = lines.find(|line| line.starts_with('>'));
    send(Signal::INT, &child);
    assert_eq!(Ended::of(child).0.status.code(), Some(130));
    assert_eq!(shown.unwrap(), ">\\u001b]0;x\\u0007\\u009b\u{1f980}");
    user.assert_nothing_is_left();
}

#[test]
fn the_audit_file_grows_by_each_run_and_names_the_scope() {
    let user = User::new();
    for tenant in ["first", "second"] {
        let scope = ["--name", "tools", "--tenant", tenant, "--audit", "audit.jsonl"];
        user.toolbox(&[&["exec", r#"{"command": "echo audited"}"#], &scope[..]].concat()).ok();
    }
    let audit = fs::read_to_string(user.path("audit.jsonl")).unwrap();
    let events = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let commands = events.filter(|event| event["target"].to_string().contains("echo audited"));
    let scopes: Vec<_> = commands.map(|event| json!([event["plugin"], event["tenant"]])).collect();
    assert_eq!(scopes, [json!(["tools", "first"]), json!(["tools", "second"])]);
}

#[test]
fn a_host_folder_is_seen_only_with_read_only_and_never_changed() {
    let user = User::new();
    let folder = user.path("toolchain");
    fs::create_dir(&folder).unwrap();
    user.write("toolchain/version", "1.0");
    let command = r#"cat "$DIR/version" && echo changed > "$DIR/version""#;
    let input = json!({ "command": command, "env": { "DIR": folder } }).to_string();

    assert_eq!(user.toolbox(&["exec", &input]).json()["stdout"], "");
    let shown = user.toolbox(&["exec", &input, "--read-only", "toolchain"]).json();
    assert_eq!(json!([shown["stdout"], shown["exit_code"]]), json!(["1.0", 1]));
    assert_eq!(fs::read_to_string(folder.join("version")).unwrap(), "1.0");
}

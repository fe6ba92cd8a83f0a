use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use crate::wire::{JSON, send};

#[test]
fn the_binary_prints_its_variables_and_leaves_nothing_when_stdin_ends() {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sandplug-standin"));
    command.arg("e2b").env("SANDPLUG_HOME", home.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let env: BTreeMap<String, String> =
        serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
    assert!(env["E2B_API_URL"].starts_with("http://127.0.0.1:"));

    let (headers, body) = ([JSON, ("x-api-key", &env["E2B_API_KEY"])], br#"{"templateID":"base"}"#);
    let created = send(&env["E2B_API_URL"], "POST /v2/sandboxes", &headers, body).unwrap();
    assert_eq!(created.status, 201);
    let state = || fs::read_dir(home.path().join("state/local")).unwrap().count();
    assert_ne!(state(), 0);

    assert!(child.wait().unwrap().success());
    assert_eq!((state(), lines.count()), (0, 0));
}

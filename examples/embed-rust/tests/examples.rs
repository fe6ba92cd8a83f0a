//! Runs the programs, and puts the provider through the conformance suite.

#![cfg(target_os = "linux")]
#![allow(clippy::indexing_slicing, clippy::unwrap_used, reason = "test code")]

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Stdio},
};

use embed_rust::Pool;
use rustix::process::{Pid, Signal, kill_process};
use sandplug::{
    local::Local,
    sandbox::{Home, Labels, Provider},
};
use sandplug_test_guests::{rust, workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

sandplug_conformance::suite!(Pool::new(vec![member("east"), member("west")]));

fn local(home: &Path) -> Local {
    Local::builder().home(Home::at(home)).build().unwrap()
}

fn member(name: &str) -> Box<dyn Provider> {
    Box::new(local(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)))
}

fn with_toolbox(program: &str) -> (Command, TempDir) {
    let (home, cache) =
        (TempDir::new().unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli-cache"));
    std::fs::create_dir_all(&cache).unwrap();
    symlink(cache, home.path().join("cache")).unwrap();
    let mut command = Command::new(program);
    command.arg(rust("toolbox")).arg(workspace().join("plugins/toolbox/policy.toml"));
    command.env("SANDPLUG_HOME", home.path());
    (command, home)
}

#[test]
fn embed_prints_what_the_command_did() {
    let (mut embed, _home) = with_toolbox(env!("CARGO_BIN_EXE_embed"));
    let output = embed.stderr(Stdio::inherit()).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["stdout"], "Linux\n");
}

#[tokio::test]
async fn the_service_keeps_tenants_apart_and_leaves_nothing() {
    let (mut service, home) = with_toolbox(env!("CARGO_BIN_EXE_service"));
    service.arg("0").env("TENANTS", r#"{"key-a": "acme", "key-b": "bolt"}"#);
    let mut service = service.stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(service.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let exec = async |key, command: Value| {
        let request = client.post(format!("{url}/tools/exec")).bearer_auth(key);
        let response = request.json(&json!({ "command": command })).send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap()["stdout"].take())
    };

    let answers = [
        exec("key-a", "touch mine; ls".into()).await,
        exec("key-b", "ls".into()).await,
        exec("key-c", "ls".into()).await,
        exec("key-a", 7.into()).await,
    ];
    let sandboxes = async || local(home.path()).list(&Labels::new()).await.unwrap();
    let running = sandboxes().await;
    kill_process(Pid::from_child(&service), Signal::INT).unwrap();
    assert!(service.wait().unwrap().success());

    let expected =
        [(200, json!("mine\n")), (200, json!("")), (401, json!(null)), (400, json!(null))];
    assert_eq!(answers, expected);
    let tenants: Vec<_> = running.iter().map(|it| &it.labels["sandplug.tenant"]).collect();
    assert_eq!(tenants, ["acme", "bolt"]);
    assert!(sandboxes().await.is_empty());
}

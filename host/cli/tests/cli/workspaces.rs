//! What one `sandplug run` leaves for the next.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
};

use sandplug_standin::{
    e2b::StandIn,
    web::{Reply, Web},
};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use crate::user::{E2B, Ended, PROBE, TOOLBOX, User, eventually};

/// Runs a test with the arguments for each provider, and then destroys what it kept.
fn on_each_provider(test: impl Fn(&User, &[&str])) {
    let standin = StandIn::start().unwrap();
    for provider in [&[][..], &E2B] {
        let user = User::beside(&standin);
        test(&user, provider);
        for id in ids(&user, provider) {
            user.run(&[&["sandbox", "kill", &id], provider].concat()).ok();
        }
    }
}

fn ids(user: &User, provider: &[&str]) -> Vec<String> {
    let listed = user.run(&[&["sandbox", "list", "--json"], provider].concat()).json();
    listed.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap().into()).collect()
}

fn in_chat(command: &str) -> Value {
    json!({ "command": command, "workspace": "chat-1" })
}

fn exec(user: &User, command: &str, args: &[&str]) -> Ended {
    user.toolbox(&[&["exec", &in_chat(command).to_string()], args].concat())
}

#[test]
fn a_workspace_is_found_by_the_next_run_also_after_a_kill() {
    on_each_provider(|user, provider| {
        exec(user, "printf 1 >> log", provider).ok();
        let mut killed = user.calls(&[&TOOLBOX[..], provider].concat());
        assert_eq!(killed.call("exec", &in_chat("printf 2 >> log"))["ok"]["exit_code"], 0);
        killed.kill();
        user.toolbox(&[&["pause", r#"{"workspace": "chat-1"}"#], provider].concat()).ok();

        assert_eq!(exec(user, "cat log", provider).json()["stdout"], "12");
        let stranger = [provider, &["--tenant", "other"]].concat();
        assert_eq!(exec(user, "cat log", &stranger).json()["stdout"], "");
    });
}

#[test]
fn racing_processes_get_one_workspace() {
    on_each_provider(|user, provider| {
        let input = in_chat("printf x >> log").to_string();
        let args = [&TOOLBOX[..], &["exec", &input], provider].concat();
        for racer in [(); 8].map(|()| user.spawn(&args)) {
            Ended::of(racer).ok();
        }

        assert_eq!(exec(user, "cat log", provider).json()["stdout"], "xxxxxxxx");
        assert_eq!(ids(user, provider).len(), 1);
    });
}

#[test]
fn a_lost_workspace_is_an_error_and_never_a_fresh_one() {
    on_each_provider(|user, provider| {
        exec(user, "true", provider).ok();
        user.run(&[&["sandbox", "kill", &ids(user, provider)[0]], provider].concat()).ok();

        exec(user, "true", provider).assert_refused(1, &["lost", "`rollback`", "`reset`"]);
        assert!(ids(user, provider).is_empty());
    });
}

#[test]
fn a_killed_runs_state_lasts_and_its_claim_does_not() {
    let user = User::new();
    user.add_probe("[state]\n[kept]\nsandboxes = 1");
    let claim = json!({ "do": "claim", "key": "k" });
    let next = json!([claim, { "do": "get", "key": "k" }]).to_string();
    let next = || user.run(&[&PROBE[..], &["steps", &next]].concat());

    let mut holder = user.calls(&PROBE);
    let steps = json!([
        claim,
        { "do": "set", "key": "k", "value": "saved" },
        { "do": "log", "text": "holding" },
        { "do": "wait", "millis": 600_000 },
    ]);
    holder.send("steps", &steps);
    let mut log = BufReader::new(holder.child.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("holding")));
    next().assert_refused(1, &["claimed"]);

    holder.kill();
    assert_eq!(next().json(), "saved");
}

#[test]
fn a_workspace_keeps_its_url_and_its_network_after_every_run_has_exited() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let (user, web) = (User::new(), Web::start(|_| Reply::new(200, "")).unwrap());
    let policy = fs::read_to_string(user.path("toolbox.toml")).unwrap();
    let network = format!("[sandboxes]\nnetwork = ['{}']", web.address());
    user.write("toolbox.toml", policy.replace("[sandboxes]", &network));
    let job = format!(
        "until grep -qs wake log; do sleep 0.1; done; python3 -c 'import urllib.request as r; r.urlopen(\"{}\")'",
        web.url()
    );
    exec(&user, &format!("python3 -m http.server 8000 &>log & ({job}) &>/dev/null &"), &[]).ok();
    let way = user.toolbox(&["preview", r#"{"port": 8000, "workspace": "chat-1"}"#]).json();

    let status_with = |token: &str| {
        let address = way["url"].as_str().unwrap().strip_prefix("http://").unwrap();
        let mut server = TcpStream::connect(address).unwrap();
        write!(server, "GET /?wake HTTP/1.0\r\nx-sandplug-token: {token}\r\n\r\n").unwrap();
        io::read_to_string(server).unwrap().split(' ').nth(1).unwrap().to_owned()
    };
    assert_eq!((status_with("wrong"), web.visits().len()), ("403".into(), 0));
    assert_eq!(status_with(way["headers"]["x-sandplug-token"].as_str().unwrap()), "200");
    eventually(|| web.visits().len() == 1);

    let refused = exec(&user, ": </dev/tcp/no.invalid/80", &["--audit", "trail"]).json();
    let line = format!(r#"`network = ["{}", "no.invalid"]` under `[sandboxes]`"#, web.address());
    assert!(refused["network_refusals"][0].as_str().unwrap().ends_with(&line), "{refused}");
    let trail = fs::read_to_string(user.path("trail")).unwrap();
    assert!(
        trail.contains(&format!(r#""target":"{}","denied":null,"count":1"#, web.address())),
        "{trail}"
    );
    assert_eq!(exec(&user, "true", &[]).json().get("network_refusals"), None);
    user.toolbox(&["reset", r#"{"workspace": "chat-1"}"#]).ok();
}

//! `--record`, `replay`, and the cases of `tests.json` that name a recording.

use std::{fs, os::unix::fs::PermissionsExt};

use sandplug_standin::e2b::StandIn;
use sandplug_test_guests::workspace;
use serde_json::{Value, json};

use crate::{
    authoring::{PROJECT, built_scaffold},
    user::{E2B, Ended, User},
};

/// Its output is new each time.
pub(crate) const RANDOM: &str = "cat /proc/sys/kernel/random/uuid";

fn record(user: &User, command: &str, flags: &[&str]) -> Ended {
    let input = json!({ "command": command }).to_string();
    user.toolbox(&[&["exec", &input, "--record", "run.recording"], flags].concat())
}

fn replay(user: &User, file: &str) -> Ended {
    user.run(&["replay", file, "toolbox.wasm"])
}

fn failed_report(ended: &Ended) -> String {
    assert_eq!(ended.0.status.code(), Some(1), "{ended:?}");
    String::from_utf8_lossy(&ended.0.stdout).into()
}

#[test]
fn a_replay_prints_the_same_answers_and_needs_nothing_of_the_run() {
    let user = User::new();
    let calls = [
        json!({ "tool": "exec", "input": { "command": RANDOM } }),
        json!({ "tool": "read_file", "input": { "path": "absent" } }),
        json!({ "tool": "exec", "input": { "command": RANDOM } }),
    ];
    user.write("calls", calls.map(|call| call.to_string()).join("\n"));
    let answers = user.toolbox(&["--calls", "calls", "--record", "run.recording"]).ok();
    assert!(answers.lines().count() == 3 && answers.contains("not-found"), "{answers}");
    let mode = fs::metadata(user.path("run.recording")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let mut author = User::new();
    author.env.insert("SANDPLUG_STATE_URL".into(), "not a database".into());
    fs::copy(user.path("run.recording"), author.path("run.recording")).unwrap();
    assert_eq!(replay(&author, "run.recording").ok(), answers);
    assert!(!author.path("home/state").exists());
}

#[test]
fn a_run_on_e2b_replays_after_the_service_has_gone() {
    let standin = StandIn::start().unwrap();
    let mut user = User::beside(&standin);
    let result = record(&user, &format!("{RANDOM}; env"), &E2B).json();
    drop(standin);
    let key = std::mem::take(&mut user.env).remove("E2B_API_KEY").unwrap();

    assert_eq!(replay(&user, "run.recording").json(), json!({ "ok": result }));
    let recording = fs::read(user.path("run.recording")).unwrap();
    assert!(!String::from_utf8_lossy(&recording).contains(&key));
}

#[test]
fn a_recording_that_cannot_be_made_is_refused_and_nothing_is_overwritten() {
    let user = User::new();
    user.write("run.recording", "mine");
    record(&user, "true", &[]).assert_refused(2, &["run.recording", "exists"]);
    assert_eq!(fs::read(user.path("run.recording")).unwrap(), b"mine");

    for (flags, words) in [
        (&["--record", "absent/a"][..], "cannot record to absent/a"),
        (&["--record", "home"], "is a folder"),
        (&["--record", "a", "--max-recording-size", "12"], "256MiB"),
        (&["--max-recording-size", "1MiB"], "--record"),
    ] {
        user.toolbox(&[&["exec", "{}"], flags].concat()).assert_refused(2, &[words]);
        let server = ["mcp", "toolbox.wasm", "--policy", "toolbox.toml"];
        user.run(&[&server, flags].concat()).assert_refused(2, &[words]);
    }
    user.run(&["test", "--watch", "--record", "a"]).assert_refused(2, &["--watch"]);
}

#[test]
fn past_its_size_the_run_goes_on_and_says_so_even_when_quiet() {
    let user = User::new();
    let ended = record(&user, "seq 100000", &["--quiet", "--max-recording-size", "16KiB"]);

    assert_eq!(ended.json()["exit_code"], 0);
    let stderr = ended.stderr();
    assert!(stderr.lines().count() == 1 && stderr.contains("limit of 16KiB"), "{stderr}");
    let replayed = replay(&user, "run.recording");
    assert!(replayed.ok().is_empty() && replayed.stderr().contains("16KiB"), "{replayed:?}");
}

#[test]
fn each_unusable_file_gets_its_own_message() {
    let user = User::new();
    record(&user, "true", &[]).ok();
    let good = fs::read(user.path("run.recording")).unwrap();
    let mut damaged = good.clone();
    damaged[good.len() / 2] ^= 1;
    user.write("damaged", damaged);
    let first_line = good.iter().position(|byte| *byte == b'\n').unwrap();
    user.write("newer", [b"sandplug recording 2", &good[first_line..]].concat());
    user.write("empty", "");

    for (file, words) in [
        ("absent", "cannot read"),
        ("home", "cannot read"),
        ("empty", "not a recording"),
        ("toolbox.wasm", "not a recording"),
        ("damaged", "is damaged"),
        ("newer", "newer release"),
    ] {
        replay(&user, file).assert_refused(2, &[file, words]);
    }
    user.add_probe("");
    user.run(&["replay", "run.recording", "probe.wasm"])
        .assert_refused(2, &["`toolbox`", "`liar`"]);
    user.run(&["replay", "run.recording", "absent.wasm"]).assert_refused(2, &["absent.wasm"]);
}

#[test]
fn a_killed_run_replays_as_far_as_it_came() {
    let user = User::new();
    let mut conversation = user.start_toolbox(&["--record", "run.recording"]);
    let answer = conversation.exec(RANDOM);
    conversation.kill();
    user.run(&["sandbox", "gc"]).ok();

    let printed = replay(&user, "run.recording").ok();
    let answers: Vec<Value> = printed.lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!(answers[1..], [answer]);
}

#[test]
fn cases_are_recorded_and_replayed_until_the_plugin_does_something_else() {
    let Some((user, _)) = built_scaffold("c") else { return };
    let in_project = |name: &str| format!("{PROJECT}/{name}");
    let set_cases = |cases: Value| {
        user.write(&in_project("tests.json"), json!({ "version": 1, "cases": cases }).to_string());
    };
    let count = |text: &str, words: u32| json!({ "tool": "count", "input": { "text": text }, "result": { "words": words } });
    set_cases(json!([
        { "name": "one", "recording": "a-1.recording", "calls": [count("a", 1)] },
        { "name": "two", "recording": "a-2.recording", "calls": [count("a b", 2)] },
    ]));
    let recording = ["test", PROJECT, "--record", &in_project("a.recording")];
    assert!(user.run(&recording).ok().ends_with("2 passed, 0 failed\n"));
    user.run(&recording).assert_refused(2, &["a-1.recording", "exists"]);
    user.run(&[&recording[..], &["--only", "two"]].concat()).ok();

    // There is no key for this provider, and no policy.
    fs::remove_file(user.path(&in_project("policy.toml"))).unwrap();
    let offline = ["test", PROJECT, "--provider", "e2b"];
    assert!(user.run(&offline).ok().ends_with("2 passed, 0 failed\n"));
    set_cases(json!([
        { "name": "alone", "recording": "a.recording" },
        { "name": "result", "recording": "a.recording", "calls": [count("a b", 3)] },
        { "name": "input", "recording": "a.recording", "calls": [count("c d", 2)] },
        { "name": "more", "recording": "a.recording", "calls": [count("a b", 2), count("", 0)] },
        { "name": "absent", "recording": "absent.recording" },
    ]));
    let report = failed_report(&user.run(&offline));
    for words in [
        "ok      alone",
        "`words` of the result is 2, not 3",
        "`text` of the recorded input",
        "call 2 is not in the recording",
        "absent.recording",
        "1 passed, 4 failed",
    ] {
        assert!(report.contains(words), "{report}");
    }
    user.run(&["test", PROJECT, "--record", "b"]).assert_refused(2, &["`alone` has no `calls`"]);

    let replay = ["replay", &in_project("a.recording"), PROJECT];
    let source = in_project("src/plugin.c");
    let text = fs::read_to_string(user.path(&source)).unwrap();
    let logging = r#"sp_log(SP_INFO, "a new log"); sp_sandbox_destroy"#;
    user.write(&source, text.replace("sp_sandbox_destroy", logging));
    let (loud, quiet) = (user.run(&replay), user.run(&[&replay[..], &["--quiet"]].concat()));
    assert_eq!((loud.json(), loud.ok()), (json!({ "ok": { "words": 2 } }), quiet.ok()));
    assert!(loud.stderr().contains("[info] a new log\n"), "{loud:?}");
    assert!(!quiet.stderr().contains("a new log"), "{quiet:?}");

    user.write(&source, text.replace(r#""wc""#, r#""tally""#));
    user.run(&replay).assert_refused(1, &["recorded: ", "wc", "replayed: ", "tally"]);
    assert!(
        failed_report(&user.run(&[&offline[..], &["--only", "alone"]].concat())).contains("tally")
    );
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn the_case_of_coder_passes_with_no_key() {
    let project = workspace().join("plugins/coder");
    let report = User::new().run(&["test", project.to_str().unwrap(), "--provider", "e2b"]).ok();
    assert!(report.ends_with("1 passed, 0 failed\n"), "{report}");
}

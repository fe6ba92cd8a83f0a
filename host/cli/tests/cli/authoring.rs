//! `new`, `build`, `test` and `run`, in an empty folder outside the checkout.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
};

use rustix::process::Signal;
use sandplug_test_guests::{skip_test, tool_cache, wants_all_languages};
use serde_json::json;

use crate::user::{Ended, User, send};

pub(crate) const PROJECT: &str = "my plugins/word-count";

/// A user with a new project. It shares the checkout's tools, so that they are installed once.
pub(crate) fn scaffold(language: &str) -> User {
    let user = User::new();
    fs::create_dir_all(tool_cache().join("tools")).unwrap();
    let _ = symlink(tool_cache().join("tools"), user.path("home/cache/tools"));
    assert!(user.run(&["new", PROJECT, "--lang", language]).ok().contains("sandplug build"));
    user
}

/// Also gives what the build printed. Nothing if this machine lacks the language's tools.
pub(crate) fn built_scaffold(language: &str) -> Option<(User, String)> {
    let user = wants_all_languages().then(|| scaffold(language))?;
    let built = user.run(&["build", PROJECT]);
    if let Some((_, what)) = built.stderr().split_once("building this plugin needs ") {
        skip_test(what);
        return None;
    }
    Some((user, built.ok()))
}

fn goes_from_nothing_to_a_run(language: &str) -> Option<User> {
    let (user, plugin) = built_scaffold(language)?;
    assert!(plugin.ends_with("/word-count/word-count.wasm\n"), "{plugin}");
    assert!(user.run(&["test", PROJECT]).ok().ends_with("\n2 passed, 0 failed\n"));

    let policy = format!("{PROJECT}/policy.toml");
    let run = ["run", plugin.trim_end(), "count", r#"{"text": "a é -c"}"#, "--policy", &policy];
    assert_eq!(user.run(&run).json(), json!({ "words": 3 }));
    let from_source = user.run(&["run", PROJECT, "count", r#"{"text": "a b"}"#]);
    assert_eq!(from_source.json(), json!({ "words": 2 }));
    user.assert_nothing_is_left();
    Some(user)
}

fn each_save_is_tested_and_a_bad_one_keeps_the_plugin(user: &User) {
    let (source, plugin) =
        (format!("{PROJECT}/src/plugin.c"), format!("{PROJECT}/word-count.wasm"));
    let (good, built) =
        (fs::read_to_string(user.path(&source)).unwrap(), fs::read(user.path(&plugin)).unwrap());
    let mut child = user.spawn(&["test", PROJECT, "--watch"]);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut report =
        || lines.by_ref().take_while(|it| !it.starts_with("Waiting")).collect::<String>();

    assert!(report().contains("2 passed"));
    // It compiles, and only the host refuses it.
    user.write(&source, good.replace(r#""count""#, r#""no name""#));
    assert_eq!(report(), "");
    assert!(fs::read(user.path(&plugin)).unwrap() == built);
    user.write(&source, good.replace(r#"sp_result_number("words""#, r#"sp_result_number("birds""#));
    assert!(report().contains("`words` of the result is missing"));
    user.write(&source, good);
    assert!(report().contains("2 passed"));

    send(Signal::INT, &child);
    let ended = Ended::of(child);
    assert!(
        ended.0.status.code() == Some(130)
            && ended.stderr().contains("`no name` is not a valid tool name")
    );
}

fn cases_that_fail_are_reported(user: &User) {
    let case = |name, call| json!({ "name": name, "calls": [{ "tool": "count", "input": { "text": "" } }, call] });
    let cases = [
        case(
            "right",
            json!({ "tool": "count", "input": { "text": "a" }, "result": { "words": 1.0 } }),
        ),
        case(
            "wrong",
            json!({ "tool": "count", "input": { "text": "a" }, "result": { "words": 2 } }),
        ),
        case("null", json!({ "tool": "count", "input": { "text": "a" }, "result": null })),
        case("no error", json!({ "tool": "count", "input": { "text": "a" }, "error": "x" })),
        case("an error", json!({ "tool": "nope" })),
    ];
    user.write(
        &format!("{PROJECT}/tests.json"),
        format!("\u{feff}{}", json!({ "version": 1, "cases": cases })),
    );

    let ended = user.run(&["test", &format!("{PROJECT}/src")]);
    let report = String::from_utf8_lossy(&ended.0.stdout);
    assert_eq!(ended.0.status.code(), Some(1));
    for words in
        ["call 2, `count`: `words` of the result is 1, not 2", "tool.unknown", "1 passed, 4 failed"]
    {
        assert!(report.contains(words), "{report}");
    }
    assert!(user.run(&["test", PROJECT, "--only", "right"]).ok().ends_with("1 passed, 0 failed\n"));
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn python() {
    goes_from_nothing_to_a_run("python");
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn typescript() {
    goes_from_nothing_to_a_run("ts");
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn go() {
    goes_from_nothing_to_a_run("go");
}

#[test]
fn c() {
    let Some(user) = goes_from_nothing_to_a_run("c") else { return };
    each_save_is_tested_and_a_bad_one_keeps_the_plugin(&user);
    cases_that_fail_are_reported(&user);
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn rust_and_then_cases_that_fail_and_source_that_does_not_build() {
    let Some(user) = goes_from_nothing_to_a_run("rust") else { return };
    cases_that_fail_are_reported(&user);

    user.write(&format!("{PROJECT}/src/lib.rs"), "nonsense");
    let broken = user.run(&["build", PROJECT]);
    assert!(broken.0.status.code() == Some(1) && broken.stderr().contains("src/lib.rs:1"));
    user.run(&["inspect", &format!("{PROJECT}/word-count.wasm")]).ok();
}

#[test]
fn new_overwrites_nothing_and_names_what_is_wrong() {
    let user = scaffold("python");
    let policy = format!("{PROJECT}/policy.toml");
    user.write(&policy, "mine");

    user.run(&["new", PROJECT, "--lang", "rust"]).assert_refused(2, &["already exists"]);
    assert_eq!(fs::read_to_string(user.path(&policy)).unwrap(), "mine");
    user.run(&["new", "Word Count", "--lang", "go"]).assert_refused(2, &["cannot name a plugin"]);
    user.run(&["new", "a", "--lang", "cobol"]).assert_refused(2, &["rust, python, ts, go, c"]);
    assert!(!user.path("Word Count").exists() && !user.path("a").exists());
}

#[test]
fn a_mistake_in_a_projects_files_is_named_before_any_build() {
    User::new().run(&["build"]).assert_refused(2, &["sandplug new"]);
    for (file, text, words) in [
        ("sandplug.toml", "version = 1\nname = 'a'\nlang = 'go'", "`lang`"),
        ("sandplug.toml", "version = 2\nname = 'a'\nlanguage = 'go'", "upgrade"),
        ("sandplug.toml", "version = 1\nname = '../a'\nlanguage = 'go'", "cannot name a plugin"),
        ("tests.json", r#"{"version": 1, "cases": []}"#, "no case to run"),
        ("tests.json", r#"{"version": 1, "cases": [{"name": "a", "calls": []}]}"#, "tests nothing"),
        (
            "tests.json",
            r#"{"version": 1, "cases": [{"name": "a", "calls": [{"tool": "t", "reslt": 1}]}]}"#,
            "`reslt`",
        ),
    ] {
        let user = scaffold("rust");
        user.write(&format!("{PROJECT}/{file}"), text);
        user.run(&["test", PROJECT]).assert_refused(2, &[file, words]);
        assert!(!user.path(PROJECT).join(".sandplug").exists());
    }
}

#[test]
fn a_missing_language_is_named_with_its_fix() {
    for (language, words) in
        [("rust", "rustup"), ("python", "Python"), ("ts", "Node"), ("go", "Go"), ("c", "clang")]
    {
        let mut user = scaffold(language);
        user.env.insert("PATH".into(), "/nonexistent".into());
        // Installed tools could stand in for the language.
        user.env.insert("SANDPLUG_HOME".into(), user.path("empty").display().to_string());
        user.run(&["build", PROJECT]).assert_refused(1, &["building this plugin needs", words]);
    }
}

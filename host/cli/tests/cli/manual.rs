//! Every block of code in the manual is run, read by the command, or compiled.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use sandplug_standin::{daytona, e2b};
use sandplug_test_guests::{machine_has, project, rust, wants_slow_tests, workspace};

use crate::user::{Ended, SANDPLUG, User};

const PAGES: [&str; 8] = [
    ".",
    "docs",
    "guest-sdk/c",
    "guest-sdk/go",
    "guest-sdk/js",
    "guest-sdk/python",
    "host/node",
    "host/python",
];
/// Compiled or type-checked by the other tests and the linters. `rust,no_run` is a doctest.
const SOURCES: [&str; 9] = [
    "examples/embed-rust/tests/examples.rs",
    "host/build/templates/go/main.go",
    "host/build/templates/rust/src/lib.rs",
    "host/build/templates/ts/src/index.ts",
    "tests/frameworks/node/manual.mts",
    "tests/guests/probe-c/src/manual.c",
    "tests/guests/sdk-go/manual.go",
    "tests/guests/sdk-js/src/manual.ts",
    "tests/manual",
];
/// A script with one of these needs a model, a registry, a database, a client, an engine or minutes.
/// Its flags are checked, and `authoring`, `ship`, `shared_store`, `mcp` and `docker` run the like.
const TOO_MUCH: [&str; 7] = [
    "OPENAI_API_KEY",
    "oci://",
    "--http",
    "sandplug new",
    "sandplug compile",
    "sandplug state",
    "--provider docker",
];

fn files_in(path: &Path) -> Vec<PathBuf> {
    path.read_dir().map_or(vec![path.into()], |all| all.map(|it| it.unwrap().path()).collect())
}

/// Each with its page.
fn blocks(languages: &[&str]) -> Vec<(String, String)> {
    let pages = PAGES.iter().flat_map(|folder| files_in(&workspace().join(folder)));
    let mut blocks = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|it| it == "md")) {
        for block in fs::read_to_string(&page).unwrap().split("```").skip(1).step_by(2) {
            let (language, code) = block.split_once('\n').unwrap();
            let known = "c go json python rust rust,ignore rust,no_run sh text toml ts";
            assert!(
                known.split(' ').any(|it| it == language),
                "{} has `{language}`",
                page.display()
            );
            blocks.extend(
                languages.contains(&language).then(|| (page.display().to_string(), code.into())),
            );
        }
    }
    blocks
}

#[test]
fn its_code_is_an_excerpt_of_what_is_compiled() {
    let bare = |code: &str| {
        let is_import =
            |line: &&str| ["import ", "from ", "#include"].iter().any(|it| line.starts_with(it));
        code.lines()
            .filter(|line| !is_import(line))
            .flat_map(str::split_whitespace)
            .collect::<String>()
    };
    let sources = SOURCES.iter().flat_map(|source| files_in(&workspace().join(source)));
    let sources: Vec<_> =
        sources.filter_map(|file| fs::read_to_string(file).ok()).map(|it| bare(&it)).collect();
    for (page, code) in blocks(&["c", "go", "python", "rust", "rust,ignore", "ts"]) {
        // `backends` and `mastra` run these straight from the page.
        if page.ends_with("frameworks.md") {
            continue;
        }
        assert!(sources.iter().any(|source| source.contains(&bare(&code))), "{page}:\n{code}");
    }
}

#[test]
fn its_settings_are_read() {
    for (page, json) in blocks(&["json"]) {
        assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{page}");
    }
    let user = User::new();
    for (page, text) in blocks(&["toml"]) {
        let text = text.replace('…', &"0".repeat(64));
        if text.contains("[dependencies]") {
            assert!(text.parse::<toml::Table>().is_ok(), "{page}");
        } else if text.contains("[plugins.") {
            user.write("mcp.toml", text);
            user.run(&["mcp", "--config", "mcp.toml"])
                .assert_refused(2, &["cannot read", "repo-check.toml"]);
        } else {
            let version = if text.starts_with("version") { "" } else { "version = 1\n" };
            let policy = format!("{version}{text}").parse::<sandplug::Policy>();
            assert!(policy.is_ok(), "{page}: {policy:?}");
        }
    }
}

#[test]
fn its_commands_run() {
    if !machine_has("git --version") {
        return;
    }
    let standins = (e2b::StandIn::start().unwrap(), daytona::StandIn::start().unwrap());
    let mut user = User::beside(&standins.0);
    user.env.extend(standins.1.env());
    // As a user's is, since some commands copy the whole working folder.
    let elsewhere = User::new();
    user.env.insert("SANDPLUG_HOME".into(), elsewhere.path("home").display().to_string());
    let programs = Path::new(SANDPLUG).parent().unwrap().display();
    user.env.insert("PATH".into(), format!("{programs}:{}", env::var("PATH").unwrap()));
    // The plugins' own tests compile it too, which takes a minute.
    let analyst = wants_slow_tests().then(|| project("plugins/analyst")).flatten();
    for folder in ["target/plugins", "app", "examples"] {
        fs::create_dir_all(user.path(folder)).unwrap();
    }
    let plugins = ["toolbox", "repo-check", "best-of-n"].map(|name| (name, rust(name)));
    for (name, plugin) in plugins.into_iter().chain(analyst.clone().map(|it| ("analyst", it))) {
        symlink(plugin, user.path(&format!("target/plugins/{name}.wasm"))).unwrap();
    }
    for folder in ["plugins", "examples/demo-project"] {
        symlink(workspace().join(folder), user.path(folder)).unwrap();
    }
    fs::copy(user.path("toolbox.toml"), user.path("policy.toml")).unwrap();
    user.write("app/Dockerfile", "FROM debian\nRUN true");

    for (page, script) in blocks(&["sh"]) {
        let can_run = !TOO_MUCH.iter().any(|it| script.contains(it))
            && (analyst.is_some() || !script.contains("analyst"));
        // Building, installing and real keys are not for a test.
        let mut opening =
            "set -e; for it in cargo export npm pip target/edge/edge; do eval \"$it() { :; }\"; done".to_owned();
        if !can_run {
            opening += "; cd() { :; }; jq() { :; }; git() { :; }; : > toolbox.cwasm; sandplug() { command sandplug \"$@\" --help; }";
        }
        let ended = Ended::of(
            user.start(Command::new("bash").args(["-c", &format!("{opening}\n{script}")])),
        );
        println!("{page}:\n{script}");
        ended.ok();
    }
    for sandbox in user.sandboxes() {
        user.run(&["sandbox", "kill", sandbox["id"].as_str().unwrap()]).ok();
    }
}

#[test]
fn completions_complete() {
    let user = User::new();
    user.write("completions", user.run(&["completions", "bash"]).ok());
    let script = ". ./completions; COMP_WORDS=(sandplug run --pol) COMP_CWORD=2; _sandplug sandplug --pol run; echo $COMPREPLY";
    assert_eq!(Ended::of(user.start(Command::new("bash").args(["-c", script]))).ok(), "--policy\n");
}

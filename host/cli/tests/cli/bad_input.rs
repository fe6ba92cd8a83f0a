use std::fs;

use crate::user::User;

const TRUE: &str = r#"{"command": "true"}"#;

#[test]
fn an_unusable_plugin_exits_with_2() {
    let user = User::new();
    let toolbox = fs::read(user.path("toolbox.wasm")).unwrap();
    let newer =
        r#"(component (import "sandplug:host/later@0.1.99" (instance (export "f" (func)))))"#;
    user.write("text.wasm", "#!/bin/sh\n");
    user.write("empty.wasm", "");
    user.write("core.wasm", wat::parse_str("(module)").unwrap());
    user.write("cut.wasm", &toolbox[..toolbox.len() / 2]);
    user.write("newer.wasm", wat::parse_str(newer).unwrap());
    user.write("other.wasm", wat::parse_str("(component)").unwrap());

    for (file, cause) in [
        ("missing.wasm", "cannot read"),
        ("home", "cannot read"),
        ("text.wasm", "not WebAssembly"),
        ("empty.wasm", "not a usable plugin"),
        ("core.wasm", "core WebAssembly module"),
        ("cut.wasm", "not a usable plugin"),
        ("newer.wasm", "upgrade the host"),
        ("other.wasm", "not a usable plugin"),
    ] {
        user.run(&["inspect", file]).assert_refused(2, &[file, cause]);
        let cause =
            if file == "home" { "no sandplug.toml in this folder or its parents" } else { cause };
        let run = ["run", file, "exec", TRUE, "--policy", "toolbox.toml"];
        user.run(&run).assert_refused(2, &[file, cause]);
    }
}

#[test]
fn an_unusable_policy_exits_with_2() {
    let user = User::new();
    user.write("misspelt.toml", "version = 1\n\n[sandboxes]\nmax-lvie = 1\n");
    let run = |policy| user.run(&["run", "toolbox.wasm", "exec", TRUE, "--policy", policy]);
    run("misspelt.toml").assert_refused(2, &["misspelt.toml", "line 4", "max-lvie"]);
    run("missing.toml").assert_refused(2, &["missing.toml"]);
}

#[test]
fn bad_input_or_usage_exits_with_2() {
    let user = User::new();
    user.write("utf16.json", b"\xff\xfe{\0}\0");
    for (args, word) in [
        (&["exec", r#"{"command": 1}"#][..], "command"),
        (&["exec"], "command"),
        (&["exec", "{"], "not valid JSON"),
        (&["exec", "-"], "stdin"),
        (&["exec", "@missing.json"], "missing.json"),
        (&["exec", "@utf16.json"], "UTF-8"),
        (&["exec", "@/dev/zero"], "64 MiB"),
        (&["exce", TRUE], "exec"),
        (&[], "TOOL"),
        (&["exec", "--calls", "-"], "--calls"),
        (&["--calls", "missing.jsonl"], "missing.jsonl"),
        (&["exec", TRUE, "--dir", "repo"], "repo=."),
        (&["exec", TRUE, "--dir", "a=.", "--dir", "a=."], "twice"),
        (&["exec", TRUE, "--lend", "desk"], "sandbox list"),
        (&["exec", TRUE, "--lend", "desk=nope"], "no sandbox `nope`"),
        (&["exec", TRUE, "--lend", "a=x", "--lend", "a=y"], "twice"),
        (&["exec", TRUE, "--provider", "nope"], "local"),
        (&["exec", TRUE, "--read-only", "missing"], "missing"),
        (&["exec", TRUE, "--audit", "home"], "audit file"),
    ] {
        user.toolbox(args).assert_refused(2, &[word]);
    }
    user.assert_nothing_is_left();
}

#[test]
fn a_missing_folder_exits_with_2() {
    let user = User::new();
    user.add_plugin("repo-check");
    let run = ["run", "repo-check.wasm", "check", TRUE, "--policy", "repo-check.toml"];
    user.run(&[&run[..], &["--dir", "repo=absent"]].concat()).assert_refused(2, &["absent"]);
}

#[test]
fn a_denial_exits_with_3_and_names_the_grant() {
    let user = User::new();
    let policy = fs::read_to_string(user.path("toolbox.toml")).unwrap();
    user.write("toolbox.toml", policy.replace("[processes]", "").replace("[terminals]", ""));
    user.toolbox(&["exec", TRUE]).assert_refused(3, &["[processes]"]);
    user.toolbox(&["list_dir", r#"{"path": "/"}"#]).ok();
    user.assert_nothing_is_left();
}

#[test]
fn a_plugin_that_is_too_costly_to_compile_exits_with_2() {
    use sandplug_test_guests::{wants_slow_tests, with_locals_and_loops};

    let user = User::new();
    let manifest =
        serde_json::json!({ "name": "a", "version": "1.0.0", "capabilities": [], "tools": [] });
    let build = |extra: &str| {
        user.write("a.wasm", wat::parse_str(sandplug_test_guests::wat(&manifest, extra)).unwrap());
    };
    build(&with_locals_and_loops(100));
    user.run(&["inspect", "a.wasm"]).ok();

    build(&with_locals_and_loops(8000));
    for command in [&["inspect", "a.wasm"][..], &["compile", "a.wasm", "--output", "a.cwasm"]] {
        user.run(command).assert_refused(2, &["8000 locals and 16000 branches"]);
    }

    // Each of these would be compiled to an image of 16 MB.
    let sparse = r#"(memory 256) (data (i32.const 0) "a") (data (i32.const 16000000) "z")"#;
    build(&format!("(core module {sparse})").repeat(200));
    user.run(&["inspect", "a.wasm"]).assert_refused(2, &["201 memories", "at most 8"]);

    // What no count foresees: each of these branches passes a thousand values. That costs Winch,
    // which the lower tiers use, nothing.
    if !wants_slow_tests() {
        return;
    }
    let (results, values) = ("i32 ".repeat(1000), "i32.const 0 ".repeat(1000));
    let branches = "local.get 0 br_if 0 ".repeat(150_000);
    build(&format!(
        "(core module (func (export \"f\") (param i32) (result {results}) {values} {branches}))"
    ));
    user.run(&["inspect", "a.wasm"]).assert_refused(2, &["of memory or", "of processor time"]);
}

#[test]
fn a_readable_folder_cannot_hold_the_state() {
    let user = User::new();
    user.add_plugin("repo-check");
    for folder in ["repo=.", "repo=home"] {
        let check = ["run", "repo-check.wasm", "--policy", "repo-check.toml", "--dir", folder];
        let ended = user.run(&[&check[..], &["check", r#"{"command": "true"}"#]].concat());
        ended.assert_refused(2, &["overlaps Sandplug's state"]);
    }
}

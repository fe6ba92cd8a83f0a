use serde_json::{Value, json};

use super::super::rig::Rig;
use super::{start, start_sized};

/// None without git, since a search in a repository then has a warning.
async fn project() -> Option<Rig> {
    sandplug_test_guests::machine_has("git --version").then_some(())?;
    let mut rig = start().await;
    for (path, text) in [
        ("p/a.rs", "fn one() {}\n// Café 42\n"),
        ("p/src/b.rs", "fn two() {}\r\n--flag\r\n"),
        ("p/src/deep/c:1\n.ts", "fn three() {}"),
        ("p/.git/d.rs", "fn hidden() {}\n"),
        ("p/binary", "fn \0"),
        ("-delete/!x y", "$(touch ran)\n"),
    ] {
        rig.write(path, text).await;
    }
    Some(rig)
}

#[tokio::test]
async fn glob_finds_paths_that_the_other_tools_take() {
    let Some(mut rig) = project().await else { return };
    for (input, paths) in [
        (json!({ "pattern": "**/*.rs" }), json!(["p/a.rs", "p/src/b.rs"])),
        (json!({ "pattern": "*.rs", "path": "p" }), json!(["p/a.rs"])),
        (json!({ "pattern": "./p/*/?.rs", "path": "~" }), json!(["p/src/b.rs"])),
        (json!({ "pattern": "p/src/**/*.{rs,ts}" }), json!(["p/src/b.rs", "p/src/deep/c:1\n.ts"])),
        (json!({ "pattern": "/home/user/p/a.rs" }), json!(["/home/user/p/a.rs"])),
        (json!({ "pattern": "!x*", "path": "-delete" }), json!(["-delete/!x y"])),
        (json!({ "pattern": "-delete/*" }), json!(["-delete/!x y"])),
        (json!({ "pattern": "$(touch ran)" }), json!([])),
    ] {
        let found = rig.ok("glob", input.clone()).await;
        assert_eq!(found, json!({ "paths": paths, "truncated": false }), "{input}");
    }
    rig.sh("test ! -e ran").await;

    let missing = rig.ok("glob", json!({ "pattern": "nope/*" })).await;
    assert!(missing["warning"].as_str().unwrap().contains("nope"));
    rig.fails("glob", json!({ "pattern": "*", "path": "nope" }), "file.not-found").await;
    rig.fails("glob", json!({ "pattern": "*.{rs" }), "glob.pattern").await;
    rig.close().await;
}

#[tokio::test]
async fn grep_finds_lines_in_text_files() {
    let Some(mut rig) = project().await else { return };
    let at = |path, line, text| json!({ "path": path, "line": line, "text": text });
    let (one, two) = (at("p/a.rs", 1, "fn one() {}"), at("p/src/b.rs", 1, "fn two() {}"));
    let three = at("p/src/deep/c:1\n.ts", 1, "fn three() {}");
    let cafe = at("p/a.rs", 2, "// Café 42");
    for (input, matches) in [
        (json!({ "pattern": "^fn " }), json!([one, two, three])),
        (json!({ "pattern": r"\{\}$", "include": ["*.rs"] }), json!([one, two])),
        (json!({ "pattern": "fn", "path": "p/a.rs" }), json!([one])),
        (json!({ "pattern": r"CAFÉ \d+", "ignore_case": true }), json!([cafe])),
        (json!({ "pattern": "--flag" }), json!([at("p/src/b.rs", 2, "--flag")])),
        (
            json!({ "pattern": r"\$\(touch ran\)", "path": "-delete" }),
            json!([at("-delete/!x y", 1, "$(touch ran)")]),
        ),
        (json!({ "pattern": "absent" }), json!([])),
    ] {
        let found = rig.ok("grep", input.clone()).await;
        assert_eq!(found, json!({ "matches": matches, "truncated": false }), "{input}");
    }

    rig.fails("grep", json!({ "pattern": "one(" }), "grep.pattern").await;
    rig.fails("grep", json!({ "pattern": "a\nb" }), "tool.input").await;
    rig.fails("grep", json!({ "pattern": "a", "include": ["src/*.rs"] }), "tool.input").await;
    rig.fails("grep", json!({ "pattern": "a", "path": "nope" }), "file.not-found").await;
    rig.close().await;
}

#[tokio::test]
async fn long_results_say_that_they_were_cut() {
    let mut rig = start_sized("1MiB").await;
    rig.sh("mkdir d; touch d/{1..1000}; seq 2000000 > numbers").await;
    rig.write("wide", &format!("{}\n€nd\n", "€".repeat(100_000))).await;
    let extent =
        |found: Value, key| (found[key].as_array().unwrap().len(), found["truncated"] == true);

    assert_eq!(extent(rig.ok("glob", json!({ "pattern": "d/*" })).await, "paths"), (1000, false));
    assert_eq!(extent(rig.ok("glob", json!({ "pattern": "**" })).await, "paths"), (1000, true));
    assert_eq!(extent(rig.ok("grep", json!({ "pattern": "1" })).await, "matches"), (1000, true));

    let wide = rig.ok("grep", json!({ "pattern": "€", "path": "wide" })).await;
    assert_eq!(wide["matches"][0]["text"], "€".repeat(166) + "…");
    assert_eq!(wide["matches"][1]["text"], "€nd");
    rig.close().await;
}

#[tokio::test]
async fn neither_a_byte_order_mark_nor_a_stray_byte_hides_other_text() {
    let mut rig = start().await;
    rig.sh(r"printf 'key 1\nkey caf\351\nkey 3\n' > latin; printf '\357\273\277key\n' > marked")
        .await;
    let found = rig.ok("grep", json!({ "pattern": "^key" })).await;
    let texts: Vec<_> = found["matches"].as_array().unwrap().iter().map(|it| &it["text"]).collect();
    assert_eq!(texts, ["key 1", "key caf\u{fffd}", "key 3", "key"]);
    rig.close().await;
}

#[tokio::test]
async fn searches_skip_what_git_ignores_unless_asked() {
    if !sandplug_test_guests::machine_has("git --version") {
        return;
    }
    let mut rig = start().await;
    rig.sh(r"mkdir -p r/{node_modules/m,'app/[id]',inner,empty} plain/{,sub/}build; git init -q r; git init -q r/inner
        printf 'node_modules\n*.log\n' > r/.gitignore; echo build/ > plain/.gitignore
        echo word | tee r/{node_modules/m/a.js,a.log,kept.log,gone.js,'app/[id]/é.js',inner/a.js} plain/{a.js,build/a.js,sub/b.txt,sub/build/b.txt}
        cd r; git add -f kept.log gone.js; rm gone.js
        git update-index --add --cacheinfo 160000,$(git hash-object kept.log),empty")
        .await;
    let unignored = ["plain/a.js", "r/app/[id]/é.js", "r/inner/a.js", "r/kept.log"];
    for (tool, input, expected) in [
        ("grep", json!({ "pattern": "word", "include": ["*.js", "*.log"] }), &unignored[..]),
        ("glob", json!({ "pattern": "**/*.{js,log}" }), &unignored),
        ("glob", json!({ "pattern": "plain/sub/**" }), &["plain/sub/b.txt"]),
        ("glob", json!({ "pattern": "r/*.log" }), &["r/kept.log"]),
        (
            "glob",
            json!({ "pattern": "r/*.log", "include_ignored": true }),
            &["r/a.log", "r/kept.log"],
        ),
        ("glob", json!({ "pattern": "r/app/[id]/*.js" }), &["r/app/[id]/é.js"]),
        (
            "grep",
            json!({ "pattern": "word", "path": "r/node_modules" }),
            &["r/node_modules/m/a.js"],
        ),
        ("grep", json!({ "pattern": "word", "path": "r/a.log" }), &["r/a.log"]),
        (
            "grep",
            json!({ "pattern": "word", "path": "plain", "include": ["*.js"], "include_ignored": true }),
            &["plain/a.js", "plain/build/a.js"],
        ),
    ] {
        let found = rig.ok(tool, input.clone()).await;
        let paths = found["matches"]
            .as_array()
            .map(|all| all.iter().map(|it| it["path"].clone()).collect());
        assert_eq!(paths.unwrap_or(found["paths"].clone()), json!(expected), "{input}");
        assert!(found.get("warning").is_none(), "{found}");
    }
    rig.close().await;
}

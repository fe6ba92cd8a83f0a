use sandplug::Start;
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use super::super::rig::assert_says;
use super::{policy, start, start_as, start_sized};

#[tokio::test]
async fn no_result_is_larger_than_result_size() {
    if !machine_has(&format!("git --version && {PYTHON_PROBE}")) {
        return;
    }
    let mut rig = start_sized("1KiB").await;
    rig.sh(r#"git init -q r; cd r; git config user.name a; git config user.email a@a.invalid
        for n in {1..60}; do seq 500 | tr 1 '\1' > "a long name of a \"file\" $n"; done; git add .
        for n in {1..20}; do git commit -q --allow-empty -m "$(seq 900)"; git branch "$(printf %0100d $n)"; done
        sed -i 's/2/é/' *; head -c 9000 /dev/zero | tr '\0' '"' > wide"#)
        .await;
    let flood = r"seq 9000 | tr 1 '\1'; seq 9000 >&2";
    let id =
        rig.ok("terminal_open", json!({ "rows": 9, "cols": 80, "command": flood })).await["id"]
            .take();
    let code = "import sys\nfor n in range(300): display(n); print(n, file=sys.stderr)\nraise OSError('e' * 9000)";
    for (tool, input) in [
        ("exec", json!({ "command": flood })),
        ("read_file", json!({ "path": "r/a long name of a \"file\" 1" })),
        ("read_file", json!({ "path": "r/wide" })),
        ("list_dir", json!({ "path": "r" })),
        ("glob", json!({ "pattern": "**" })),
        ("grep", json!({ "pattern": "3" })),
        ("terminal_send", json!({ "id": id, "wait_ms": 30_000 })),
        ("run_code", json!({ "code": code })),
        ("run_code", json!({ "code": "'é' * 9000" })),
        ("git_status", json!({ "path": "r" })),
        ("git_diff", json!({ "path": "r" })),
        ("git_log", json!({ "path": "r" })),
        ("git_branches", json!({ "path": "r" })),
    ] {
        let result = rig.ok(tool, input).await.to_string();
        assert!((500..=1024).contains(&result.len()), "{tool}, {}: {result}", result.len());
    }
    let failure =
        rig.fails("read_file", json!({ "path": "a/".repeat(1000) }), "file.not-found").await;
    assert!(failure.to_string().len() <= 1024);
    rig.close().await;
}

#[tokio::test]
async fn a_default_workspace_outlasts_the_instance() {
    let keyed = |start: Start| start.setting("workspace", "mine");
    let mut first = start_as(keyed).await;
    first.write("note", "kept").await;
    assert_eq!(first.sh_in("other", "ls").await, "");
    let mut second = first.tenant.start(first.plugin.clone(), policy(), keyed).await;
    first.leave().await;
    assert_eq!(second.read("note").await, "kept");
    assert_eq!(second.sh_in("mine", "cat note").await, "kept");
    for input in [json!({}), json!({ "workspace": "other" })] {
        second.ok("reset", input).await;
    }
    second.close().await;
}

#[tokio::test]
async fn a_bad_setting_is_refused_and_a_template_needs_the_policy() {
    let rig = start().await;
    for (name, value, words) in [
        ("result-size", json!("big"), "such as `64KiB`"),
        ("result-size", json!(4096), "`result-size`"),
        ("result_size", json!("1KiB"), "it has: include-ignored, result-size, template, workspace"),
        ("workspace", json!(""), "`workspace` is blank"),
        ("include-ignored", json!("perhaps"), "`include-ignored`"),
    ] {
        assert_says(&rig.plugin.start(policy()).setting(name, value).await.unwrap_err(), words);
    }
    rig.close().await;

    let mut rig = start_as(|start| start.setting("template", "other")).await;
    rig.fails("exec", json!({ "command": "true" }), "policy.sandboxes.templates").await;
    rig.close().await;
    let mut rig = start_as(|start| start.setting("template", "base")).await;
    rig.sh("true").await;
    rig.close().await;
}

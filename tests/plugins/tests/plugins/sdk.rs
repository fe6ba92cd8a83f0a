//! The SDK scenario. A guest in any language must give these results, also at the second call.

mod agents;
mod lasting;
mod workbench;

use std::{collections::HashSet, fs, path::PathBuf};

use sandplug::{Level, Policy, Report, Start, sandbox::FailureKind};
use sandplug_test_guests::wants_slow_tests;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::agents::{
    cells_share_variables_and_stream, git_records_and_moves_commits,
    requests_secrets_and_functions_reach_outside,
};
use self::lasting::{
    a_kept_sandbox_is_found_by_the_next_instance, a_lent_sandbox_can_be_used_but_not_ended,
    a_placement_is_honoured_or_refused, a_sandbox_rests_and_changes,
    a_server_answers_after_the_call_has_returned, a_session_keeps_its_state_and_output_is_replayed,
    a_volume_carries_files_both_ways, signed_urls_and_tokens_let_others_in,
    snapshots_and_forks_hold_the_files_of_their_moment, state_changes_only_as_expected,
    text_is_found_and_replaced,
};
use self::workbench::{
    a_language_server_reads_a_file, a_template_is_built_used_and_deleted,
    a_window_is_typed_into_and_photographed, the_platform_and_the_account_need_their_grants,
    the_remaining_functions_can_be_called_again,
};
use super::rig::{Rig, assert_says, edited_policy};

/// Makes a test of each part of the scenario, for one guest.
macro_rules! scenario {
    ($language:ident: $component:expr) => {
        scenario!($language: $component =>
            the_manifest_follows_from_the_source
            settings_and_annotations_are_declared_and_read
            commands_honour_every_setting
            a_process_streams_both_ways_across_a_detach
            live_output_is_all_shown_and_its_end_is_kept
            signals_reach_a_process
            a_terminal_resizes_and_can_be_raw
            wait_any_tells_which_processes_are_ready
            a_timeout_keeps_the_output_so_far
            files_keep_their_bytes_and_names
            a_watch_sees_one_level_or_all
            a_file_larger_than_memory_streams_through
            whole_files_can_be_larger_than_one_host_call
            trees_are_copied_to_and_from_a_host_folder
            a_denial_can_be_caught
            a_failure_keeps_its_kind_and_code_out_of_the_tool
            a_crash_is_explained_and_leaves_no_sandbox
            a_sandbox_goes_through_its_life
            random_numbers_differ_between_instances
            leaked_handles_leak_no_sandbox
            prints_logs_and_progress_reach_the_embedder
            a_sandbox_rests_and_changes
            snapshots_and_forks_hold_the_files_of_their_moment
            a_volume_carries_files_both_ways
            a_server_answers_after_the_call_has_returned
            a_session_keeps_its_state_and_output_is_replayed
            text_is_found_and_replaced
            signed_urls_and_tokens_let_others_in
            a_placement_is_honoured_or_refused
            a_kept_sandbox_is_found_by_the_next_instance
            state_changes_only_as_expected
            a_lent_sandbox_can_be_used_but_not_ended
            git_records_and_moves_commits
            cells_share_variables_and_stream
            requests_secrets_and_functions_reach_outside
            a_template_is_built_used_and_deleted
            a_window_is_typed_into_and_photographed
            a_language_server_reads_a_file
            the_platform_and_the_account_need_their_grants
            the_remaining_functions_can_be_called_again
        );
    };
    ($language:ident: $component:expr => $($part:ident)*) => {
        mod $language {
            $(
                #[tokio::test]
                async fn $part() {
                    let Some(component) = $component else { return };
                    let guest = super::Guest::new(component);
                    let mut rig = guest.start().await;
                    super::$part(&mut rig, &guest).await;
                    rig.close().await;
                }
            )*
        }
    };
}

scenario!(rust: Some(sandplug_test_guests::rust("sdk-rust")));
scenario!(python: sandplug_test_guests::project("tests/guests/sdk-python"));
scenario!(typescript: sandplug_test_guests::project("tests/guests/sdk-js"));
scenario!(go: sandplug_test_guests::project("tests/guests/sdk-go"));

struct Guest {
    component: PathBuf,
    data: TempDir,
}

impl Guest {
    fn new(component: PathBuf) -> Self {
        Self { component, data: TempDir::new().unwrap() }
    }

    async fn start(&self) -> Rig {
        Rig::start(self.component.clone(), policy(), Some(("data", self.data.path()))).await
    }
}

fn policy() -> Policy {
    // Winch's code is several times slower than Cranelift's, which the full tier holds to the default.
    let more_time = ("[limits]", "[limits]\ncpu-time = '5m'");
    edited_policy("tests/guests/sdk-rust", (!wants_slow_tests()).then_some(more_time).as_slice())
}

fn output(code: impl Into<Value>, stdout: &str, stderr: &str, dropped: u64) -> Value {
    json!({ "code": code.into(), "stdout": stdout, "stderr": stderr, "dropped": dropped })
}

async fn the_manifest_follows_from_the_source(rig: &mut Rig, _: &Guest) {
    let manifest = rig.plugin.manifest().clone();
    assert!(manifest.name.starts_with("sdk-"));
    assert_eq!(manifest.version, env!("CARGO_PKG_VERSION"));
    let capabilities: Vec<_> = manifest.capabilities.iter().map(ToString::to_string).collect();
    assert_eq!(
        capabilities.join(" "),
        "sandboxes processes terminals files.read files.write folders.read:data folders.write:data \
         snapshots volumes ports sharing kept state http secrets:token functions \
         templates platform account"
    );

    let echo = manifest.tools.iter().find(|tool| tool.name == "echo").unwrap();
    assert!(echo.description.starts_with("Repeats a text.\n\nIts schema"), "{}", echo.description);
    assert_eq!(echo.input_schema["required"], json!(["text"]));
    assert_eq!(echo.input_schema["properties"]["text"]["description"], "What to repeat.");
    assert_eq!(echo.output_schema.as_ref().unwrap()["properties"]["text"]["type"], "string");

    assert_eq!(
        rig.twice("echo", json!({ "text": "é", "times": 2 })).await,
        json!({ "text": "éé" })
    );
    for bad in [json!({}), json!({ "text": 1 }), json!({ "text": "", "tims": 2 })] {
        assert!(rig.fails("echo", bad, "tool.input").await.is_usage());
    }
}

async fn settings_and_annotations_are_declared_and_read(rig: &mut Rig, _: &Guest) {
    let manifest = json!(rig.plugin.manifest());
    assert_eq!(
        manifest["settings_schema"]["properties"]["greeting"]["description"],
        "What to say."
    );
    let mut tools = manifest["tools"].as_array().unwrap().iter();
    let tool = tools.find(|tool| tool["name"] == "configured").unwrap();
    assert_eq!(tool["annotations"], json!({ "readOnlyHint": true, "openWorldHint": false }));
    assert_eq!(tool["needs"], json!(["state", "folders.read:data"]));

    let set = |start: Start| start.setting("greeting", "7 é").setting("times", "7");
    let mut other = rig.tenant.start(rig.plugin.clone(), policy(), set).await;
    assert_eq!(
        other.twice("configured", json!({})).await,
        json!({ "greeting": "7 é", "times": 7 })
    );
    assert_eq!(rig.ok("configured", json!({})).await, json!({ "greeting": null, "times": null }));
    for (name, value) in
        [("times", json!("many")), ("times", json!("")), ("greeting", json!(7)), ("x", json!(1))]
    {
        let refusal = rig.plugin.start(policy()).setting(name, value).await.unwrap_err();
        assert_says(&refusal, name);
    }
    other.leave().await;
}

async fn commands_honour_every_setting(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "failing": output(3, "o", "e", 0),
        "capped": output(0, "0123", "", 6),
        "argv": "a b|$HOME|-n||",
        "settings": "é /tmp root\ninput",
        "shell": "sh\n",
        "login": true,
        "missing": 127,
    });
    assert_eq!(rig.twice("commands", json!({})).await, expected);
}

async fn a_process_streams_both_ways_across_a_detach(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "reply": "one 🦀\n",
        "running": true,
        "listed": true,
        "rest": "two\nbye\n",
        "end": output(0, "", "done\n", 0),
        "split": "🦀",
    });
    assert_eq!(rig.twice("streaming", json!({})).await, expected);
}

async fn live_output_is_all_shown_and_its_end_is_kept(rig: &mut Rig, _: &Guest) {
    let input = json!({ "script": "printf a🦀🦀; printf e >&2; exit 2", "keep": 6 });
    assert_eq!(rig.twice("live", input).await, output(2, "🦀", "e", 5));
    let shown = rig.reported();
    assert_eq!((&*shown.stdout, &*shown.stderr), ("a🦀🦀a🦀🦀".as_bytes(), &b"ee"[..]));
}

async fn signals_reach_a_process(rig: &mut Rig, _: &Guest) {
    assert_eq!(rig.twice("signals", json!({})).await, json!({ "handled": 7, "killed": null }));
}

async fn a_terminal_resizes_and_can_be_raw(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "before": "24 80\r\n",
        "listed": true,
        "after": "40 120\r\nhéllo\r\n",
        "raw": [3, 13, 10],
    });
    assert_eq!(rig.twice("terminal", json!({})).await, expected);
}

async fn wait_any_tells_which_processes_are_ready(rig: &mut Rig, _: &Guest) {
    let expected = json!({ "idle": [], "readable": [1], "first": [2], "then": [0, 2] });
    assert_eq!(rig.twice("parallel", json!({})).await, expected);
}

async fn a_timeout_keeps_the_output_so_far(rig: &mut Rig, _: &Guest) {
    let expected = json!({ "timed_out": true, "output": output(Value::Null, "a\n", "", 0) });
    assert_eq!(rig.twice("timeout", json!({})).await, expected);
}

async fn files_keep_their_bytes_and_names(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "bytes": (0..=255).collect::<Value>(),
        "sha256": "40aff2e9d2d8922e47afd4648e6967497158785fbd1da870e7110266bf944880",
        "text": "héllo",
        "not_text": "file.not-text",
        "too_large": "file.too-large",
        "many": [null, "file.not-found"],
        "made": true,
        "modes": [0o755, 0o600],
        "listed": ["bytes", "moved", "sub"],
        "walked": ["bytes", "moved", "sub", "café 🦀"],
        "not_empty": "file.not-empty",
        "empty_path": "path.invalid",
        "removed": null,
        "exists": false,
    });
    assert_eq!(rig.twice("files", json!({})).await, expected);
}

async fn a_watch_sees_one_level_or_all(rig: &mut Rig, _: &Guest) {
    assert_eq!(rig.twice("watch", json!({})).await, json!({ "created": ["né", "sub/deep"] }));
}

async fn a_file_larger_than_memory_streams_through(rig: &mut Rig, _: &Guest) {
    for mib in [300, 1] {
        let expected = json!({ "written": mib << 20, "intact": true, "left": 0 });
        assert_eq!(rig.ok("big_file", json!({ "mib": mib })).await, expected);
    }
}

async fn whole_files_can_be_larger_than_one_host_call(rig: &mut Rig, _: &Guest) {
    for size in [16 << 20, (16 << 20) + 1, (16 << 20) + 2] {
        let expected = json!({ "size": size, "intact": true, "one_short": "file.too-large" });
        assert_eq!(rig.ok("whole_file", json!({ "size": size })).await, expected);
    }
}

async fn trees_are_copied_to_and_from_a_host_folder(rig: &mut Rig, guest: &Guest) {
    let data = guest.data.path();
    fs::create_dir(data.join("in")).unwrap();
    fs::write(data.join("in/old.txt"), "né").unwrap();
    fs::write(data.join("in/noise.log"), "left out").unwrap();
    fs::write(data.join(".gitignore"), "*.log").unwrap();
    fs::create_dir(data.join(".git")).unwrap();
    fs::write(data.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();

    let expected = json!({
        "sent": [2, 6],
        "fetched": [2, 6],
        "out": ["new.txt", "old.txt"],
        "repository": [2, ["noise.log"]],
    });
    assert_eq!(rig.twice("folders", json!({})).await, expected);
    assert_eq!(fs::read_to_string(data.join("out/new.txt")).unwrap(), "NÉ");
}

async fn a_denial_can_be_caught(rig: &mut Rig, _: &Guest) {
    let expected = json!({ "kind": "denied", "code": "policy.files.write", "written": false });
    assert_eq!(rig.twice("denial", json!({})).await, expected);
}

async fn a_failure_keeps_its_kind_and_code_out_of_the_tool(rig: &mut Rig, _: &Guest) {
    for (how, kind, code, words) in [
        ("denied", FailureKind::Denied, "policy.files.write", "while saving: may not"),
        ("denied-io", FailureKind::Denied, "policy.files.write", "while saving: may not"),
        ("custom", FailureKind::Conflict, "scenario.busy", "try later"),
        ("plain", FailureKind::Failed, "tool.failed", "it broke"),
    ] {
        let error = rig.fails("fail", json!({ "how": how }), code).await;
        assert_eq!(error.kind(), kind);
        assert_says(&error, words);
    }
}

async fn a_crash_is_explained_and_leaves_no_sandbox(rig: &mut Rig, _: &Guest) {
    let error = rig.instance.call("panic", json!({})).await.unwrap_err();
    assert_says(&error, "on purpose");
    assert_eq!(rig.sandboxes().await.len(), 0);
    assert_eq!(rig.twice("echo", json!({ "text": "back" })).await["text"], "back");
}

async fn a_sandbox_goes_through_its_life(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "provider": rig.provider.name(),
        "supports": [true, false],
        "info": { "template": "base", "state": "running", "labels": { "job": "é" } },
        "extended": true,
        "found": [1, 0],
        "env": "1",
        "destroyed": "gone",
        "sized": [
            "policy.sandboxes.max-cpus",
            "policy.sandboxes.max-memory",
            "policy.sandboxes.max-disk",
        ],
    });
    assert_eq!(rig.twice("sandboxes", json!({})).await, expected);
}

async fn random_numbers_differ_between_instances(rig: &mut Rig, guest: &Guest) {
    let mut other = guest.start().await;
    let numbers = HashSet::from([
        rig.ok("random", json!({})).await,
        rig.ok("random", json!({})).await,
        other.ok("random", json!({})).await,
    ]);
    assert_eq!(numbers.len(), 3);
    other.close().await;
}

async fn leaked_handles_leak_no_sandbox(rig: &mut Rig, _: &Guest) {
    rig.fails("leak", json!({ "count": 1000 }), "limit.handles").await;
    assert_eq!(rig.sandboxes().await.len(), 0);

    rig.ok("leak", json!({ "count": 100 })).await;
    assert_eq!(rig.sandboxes().await.len(), 1, "it lives until the instance closes");
}

async fn prints_logs_and_progress_reach_the_embedder(rig: &mut Rig, _: &Guest) {
    let expected = [
        Report::Log { level: Level::Warn, message: "careful".into() },
        Report::Progress { message: "starting".into(), done: None, total: None },
        Report::Progress { message: "halfway".into(), done: Some(1.0), total: Some(2.0) },
    ];
    for _ in 0..2 {
        assert_eq!(rig.ok("report", json!({})).await, Value::Null);
        let reported = rig.reported();
        assert_eq!((&*reported.stdout, &*reported.stderr), ("out 🦀".as_bytes(), &b"err\n"[..]));
        assert_eq!(reported.messages, expected);
    }
}

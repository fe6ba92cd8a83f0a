//! `--provider docker`, on an engine that the test starts.

use std::process::Command;

use sandplug_standin::{
    engine::Engine,
    images::{Image, Layer},
};
use serde_json::json;

use crate::{
    doctor::rows,
    user::{Ended, PROBE, SANDPLUG, TOOLBOX, User},
};

const DOCKER: [&str; 2] = ["--provider", "docker"];
const ADVICE: &str = "use `--provider docker`";

fn user_of(engine: &Engine) -> User {
    let mut user = User::new();
    user.env = engine.env();
    user
}

fn on_docker(user: &User, args: &[&str]) -> Ended {
    user.run(&[args, &DOCKER].concat())
}

#[test]
fn a_kept_workspace_is_listed_entered_and_killed() {
    let Some(engine) = Engine::shared() else { return };
    let (user, write) = (user_of(engine), r#"{"workspace": "desk", "command": "whoami > note"}"#);
    on_docker(&user, &[&TOOLBOX[..], &["exec", write]].concat()).ok();

    let listed = on_docker(&user, &["sandbox", "list", "--json"]).json();
    let id = listed[0]["id"].as_str().unwrap();
    assert!(user.sandboxes().is_empty(), "it is no local sandbox");
    let read = user.run(&["sandbox", "--provider", "docker", "exec", id, "--", "cat", "note"]);
    assert_eq!(read.ok(), "user\n");

    on_docker(&user, &["sandbox", "kill", id]).ok();
    assert_eq!(on_docker(&user, &["sandbox", "list", "--json"]).json(), json!([]));
}

#[test]
fn the_image_can_be_chosen_and_is_pulled_with_progress() {
    let Some(engine) = Engine::shared() else { return };
    let (user, registry) = (user_of(engine), engine.registry());
    let image = Image::of([Layer::of_programs("sh cat").file("note", 0o644, 0, "from the image")]);
    let template = registry.push("1", &[&image]);
    let cat = [&TOOLBOX[..], &["exec", r#"{"command": "cat /note"}"#, "--docker-image"]].concat();

    let ended = on_docker(&user, &[&cat[..], &[template.trim_start_matches("oci://")]].concat());

    assert_eq!(ended.json()["stdout"], "from the image");
    assert!(ended.stderr().contains("team/app:1"), "{ended:?}");
}

#[test]
fn its_flags_are_refused_where_they_would_do_nothing() {
    let user = User::new();
    for flag in ["--docker-image", "--docker-runtime"] {
        user.toolbox(&["exec", "{}", flag, "a"]).assert_refused(2, &[flag, "`--provider docker`"]);
        user.run(&["doctor", flag, "a"]).assert_refused(2, &[flag, "`--provider docker`"]);
        on_docker(&user, &["sandbox", "list", flag, "a"]).assert_refused(2, &[flag, "new sandbox"]);
    }
    for flag in ["--docker-image", "--docker-runtime", "--image"] {
        user.run(&["mcp", "--config=mcp.toml", flag, "a"]).assert_refused(2, &[flag, "--config"]);
    }
    let read_only = [&TOOLBOX[..], &["exec", "{}", "--read-only", "."]].concat();
    on_docker(&user, &read_only).assert_refused(2, &["`--provider local`"]);
}

#[test]
fn gc_removes_what_a_killed_run_has_left_and_nothing_else() {
    let Some(engine) = Engine::start() else { return };
    engine.docker(["create", "--name=theirs", "--volume=theirs:/v", engine.image(), "true"]);
    let user = user_of(&engine);
    user.add_probe("[sandboxes]\n[snapshots]\n[volumes]");
    let mut probe = user.calls(&[&PROBE[..], &DOCKER].concat());
    let steps = json!([{ "do": "create" }, { "do": "snapshot" }, { "do": "create-volume" }]);
    let made = probe.call("steps", &steps);
    assert!(made.get("ok").is_some(), "{made}");
    assert_eq!(on_docker(&user, &["sandbox", "gc"]).ok(), "nothing to remove\n");

    probe.kill();

    let removed = on_docker(&user, &["sandbox", "gc"]).ok();
    let mut kinds: Vec<_> = removed.lines().filter_map(|line| line.split(' ').nth(1)).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["sandbox", "snapshot", "volume"]);
    assert_eq!([engine.containers(), engine.volumes()], [["theirs"]; 2]);
    assert_eq!(engine.images(), [engine.image()]);
}

#[test]
fn the_doctor_tries_each_feature_and_leaves_nothing() {
    let Some(engine) = Engine::start() else { return };

    let table = on_docker(&user_of(&engine), &["doctor"]).ok();

    assert_eq!(
        (rows(&table, "ok").len(), rows(&table, "absent")),
        (21, vec!["signed URL"]),
        "{table}"
    );
    assert_eq!([engine.containers(), engine.volumes()], [[""; 0]; 2]);
    assert_eq!(engine.images(), [engine.image()]);
}

#[test]
fn with_no_engine_the_doctor_and_a_run_say_what_to_change() {
    let user = User::new();

    let ended = on_docker(&user, &["doctor"]);

    let table = String::from_utf8_lossy(&ended.0.stdout);
    assert_eq!((ended.0.status.code(), rows(&table, "FAILED")), (Some(1), vec!["engine"]));
    assert!(table.contains("DOCKER_HOST"), "{table}");
    let exec = [&TOOLBOX[..], &["exec", r#"{"command": ":"}"#]].concat();
    on_docker(&user, &exec).assert_refused(1, &["DOCKER_HOST"]);
}

/// Runs the command in a user namespace that may have no others, so that local sandboxes fail.
fn without_namespaces(user: &User, args: &[&str]) -> Ended {
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "sh", "-c", script, "sh", SANDPLUG]).args(args);
    Ended::of(user.start(&mut command))
}

#[test]
fn where_local_sandboxes_fail_docker_is_suggested_only_if_it_answers() {
    let Some(engine) = Engine::shared() else { return };
    let exec = [&TOOLBOX[..], &["exec", r#"{"command": "echo hi"}"#]].concat();

    for (user, has_engine) in [(user_of(engine), true), (User::new(), false)] {
        for args in [&exec[..], &["doctor"], &["sandbox", "exec", "--", "true"]] {
            let ended = without_namespaces(&user, args);
            let outcome = (ended.0.status.code(), ended.stderr().contains(ADVICE));
            assert_eq!(outcome, (Some(1), has_engine), "{ended:?}");
        }
    }
    let advised = without_namespaces(&user_of(engine), &[&exec[..], &DOCKER].concat());
    assert_eq!(advised.json()["stdout"], "hi\n");
}

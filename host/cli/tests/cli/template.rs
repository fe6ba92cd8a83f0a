//! `sandplug template`.

use serde_json::json;

use crate::user::{PROBE, User};

const BUILD: [&str; 5] = ["template", "build", "app", "--base", "base"];

#[test]
fn a_dockerfile_is_built_with_progress_cached_used_and_deleted() {
    let user = User::new();
    user.write(
        "Dockerfile",
        "FROM debian\r\nRUN echo $((6 * 7))nd\r\nCOPY note /srv/\r\nRUN cat /srv/note\r\n",
    );
    for (note, flags, ran) in [
        ("first", &[][..], [true, true]),
        ("first", &[], [false, false]),
        ("second", &[], [false, true]),
        ("second", &["--no-cache"], [true, true]),
    ] {
        user.write("note", note);
        let ended = user.run(&[&BUILD, flags].concat());
        assert_eq!(ended.ok(), "app\n");
        assert_eq!(["42nd", note].map(|it| ended.stderr().contains(it)), ran, "{}", ended.stderr());
    }
    user.add_probe("[sandboxes]\ntemplates = ['app']\n[processes]");
    let steps = json!([{ "do": "create" }, { "do": "run", "script": "cat /srv/note" }]);
    let mut run = user.calls(&PROBE);
    assert_eq!(run.call("steps", &steps)["ok"]["stdout"], "second");
    run.kill();
    user.run(&["sandbox", "gc"]).ok();

    assert_eq!(user.run(&["template", "list"]).ok(), "app  ready\n");
    user.run(&["template", "delete", "app"]).ok();
    user.run(&["template", "delete", "app"]).assert_refused(2, &["no template"]);
    user.assert_nothing_is_left();
}

#[test]
fn the_draft_of_a_killed_build_is_removed() {
    let user = User::new();
    user.write("Dockerfile", "FROM debian\n");
    user.run(&BUILD).ok();
    let draft = "home/state/templates/draft";

    for command in [&BUILD[..], &["template", "list"]] {
        user.write(draft, r#"{"version":1,"lay"#);
        assert!(user.run(command).ok().starts_with("app"));
        assert!(!user.path(draft).exists());
    }
}

#[test]
fn a_failed_build_names_its_step_and_leaves_the_last_one_in_use() {
    let user = User::new();
    user.write("Dockerfile", "FROM debian\n");
    user.run(&BUILD).ok();
    user.write("Dockerfile", "FROM debian\nRUN echo $((6 * 7))nd; exit 3\n");

    user.run(&BUILD).assert_refused(1, &["42nd", "(RUN echo"]);

    assert_eq!(
        user.run(&["template", "list", "--json"]).json(),
        json!([{ "name": "app", "status": "ready" }])
    );
}

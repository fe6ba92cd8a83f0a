//! What releases since 0.2.0 have frozen besides a home with local sandboxes, which `runtime` opens.

use std::{fs, path::PathBuf, process::Command};

use sandplug::{
    docker::Docker,
    sandbox::{Home, Provider},
};
use sandplug_standin::Postgres;
use sandplug_test_guests::{machine_has, workspace};
use serde_json::{Value, json};

use crate::user::{PROBE, User};

/// Each release's file of this name, with a user who has that release's probe and its policy.
fn frozen(name: &str) -> Vec<(PathBuf, User)> {
    let releases = workspace().join("tests/frozen").read_dir().unwrap();
    let releases = releases.map(|it| it.unwrap().path()).filter(|it| it.join(name).exists());
    let found = releases.map(|release| {
        let user = User::new();
        fs::copy(release.join("probe.wasm"), user.path("probe.wasm")).unwrap();
        fs::copy(release.join("state.toml"), user.path("probe.toml")).unwrap();
        (release.join(name), user)
    });
    let found: Vec<_> = found.collect();
    assert!(!found.is_empty(), "no release has {name}");
    found
}

fn homes(name: &str) -> impl Iterator<Item = User> {
    frozen(name).into_iter().map(|(archive, user)| {
        let mut tar = Command::new("tar");
        tar.args(["--xattrs", "--numeric-owner", "-xpzf"]).arg(archive);
        assert!(tar.current_dir(user.path("home")).status().unwrap().success());
        user
    })
}

fn steps(user: &User, steps: &Value) -> Value {
    user.run(&[&PROBE[..], &["steps", &steps.to_string()]].concat()).json()
}

#[test]
fn a_recording_replays_and_is_shown() {
    for (file, user) in frozen("probe.recording") {
        let file = file.to_str().unwrap();
        assert!(user.run(&["replay", file, "probe.wasm"]).ok().contains("recorded\\n"));
        assert!(user.run(&["show", file]).ok().contains("echo recorded"));
    }
}

#[test]
fn an_audit_trail_is_shown_with_its_outcomes() {
    for (file, user) in frozen("audit.jsonl") {
        let timeline = user.run(&["show", file.to_str().unwrap()]).ok();
        assert!(
            timeline.contains("snapshots.create") && timeline.contains("→ exit 0"),
            "{timeline}"
        );
    }
}

#[test]
fn an_image_and_a_sandbox_on_it_open() {
    // Only root can unpack the files of the image's other users.
    if !machine_has("test $(id -u) = 0") {
        return;
    }
    for user in homes("image.tar.gz") {
        let image = user.run(&["image", "list", "--json"]).json()[0]["name"].clone();
        let read = |path| json!({ "do": "read", "path": path });
        let new = json!([{ "do": "create", "template": image }, read("/note")]);
        assert_eq!(steps(&user, &new), "image\n");
        let (claim, resume) =
            (json!({ "do": "claim", "key": "desk" }), json!({ "do": "resume", "seconds": 60 }));
        let kept = json!([claim, { "do": "existing" }, resume, read("/home/user/mine")]);
        assert_eq!(steps(&user, &kept), "kept");
    }
}

#[test]
fn a_database_opens() {
    if !machine_has(Postgres::PROBE) {
        return;
    }
    for (dump, mut user) in frozen("postgres.sql") {
        let postgres = Postgres::start().unwrap();
        postgres.query(&fs::read_to_string(dump).unwrap()).unwrap();
        user.env.insert("SANDPLUG_STATE_URL".into(), postgres.url());
        assert_eq!(steps(&user, &json!([{ "do": "get", "key": "stored" }])), "value");
    }
}

/// The engine that held the containers has gone, so this shows only that the records are read.
#[tokio::test]
async fn the_records_of_containers_are_read() {
    for user in homes("docker.tar.gz") {
        let absent = format!("unix://{}", user.path("absent.sock").display());
        let docker = Docker::builder().home(Home::at(user.path("home"))).host(absent).build();
        let docker = docker.unwrap();
        assert!(!docker.snapshots().unwrap().list("").await.unwrap().is_empty());
        assert_eq!(docker.volumes().unwrap().list("").await.unwrap().len(), 1);

        let files = user.path("home/state/docker/sandboxes").read_dir().unwrap();
        let mut names = files.map(|it| it.unwrap().file_name().into_string().unwrap());
        let id = names.find_map(|name| name.strip_suffix(".json").map(String::from)).unwrap();
        let failure = docker.open(&id).await.err().unwrap();
        assert_eq!(failure.code(), "docker.unavailable", "{failure}");
    }
}

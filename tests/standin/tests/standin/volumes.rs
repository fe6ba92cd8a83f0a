use std::time::Duration;

use serde_json::{Value, json};

use crate::wire::{Response, Rig, send};

fn create(rig: &Rig, name: &str) -> Value {
    rig.api("POST /volumes", &json!({ "name": name })).json()
}

fn manage(rig: &Rig, method: &str, volume: &Value) -> Response {
    rig.api(&format!("{method} /volumes/{}", volume["volumeID"].as_str().unwrap()), &Value::Null)
}

/// `request` is a method, then what follows the volume's id.
fn content(rig: &Rig, volume: &Value, request: &str) -> Response {
    let [id, token] = ["volumeID", "token"].map(|field| volume[field].as_str().unwrap());
    let line = request.replacen(' ', &format!(" /volumecontent/{id}/"), 1);
    send(&rig.url, &line, &[("authorization", &format!("Bearer {token}"))], b"bytes").unwrap()
}

#[test]
fn a_repeated_name_and_a_bad_mount_are_400() {
    let rig = Rig::new();
    let volume = create(&rig, "Data_1");
    assert_eq!([&create(&rig, "Data_1")["code"], &create(&rig, "a b")["code"]], [400, 400]);
    for (name, path) in
        [(&json!("other"), "/d"), (&volume["volumeID"], "/d"), (&volume["name"], "d")]
    {
        let settings = json!({ "volumeMounts": [{ "name": name, "path": path }] });
        assert_eq!(rig.try_create(&settings).status, 400, "{settings}");
    }
    let listed = json!([{ "volumeID": volume["volumeID"], "name": "Data_1" }]);
    assert_eq!(rig.api("GET /volumes", &Value::Null).json(), listed);
    assert_eq!(rig.standin.sandbox_ids(), [&*rig.id]);
}

#[test]
fn a_token_opens_one_volume_for_an_hour() {
    let rig = Rig::new();
    let (volume, mut other) = (create(&rig, "a"), create(&rig, "b"));
    other["token"] = volume["token"].clone();
    let status = |volume: &Value| content(&rig, volume, "GET dir?path=/").status;
    assert_eq!([status(&volume), status(&other)], [200, 401]);

    rig.standin.pass_time(Duration::from_hours(1));
    let renewed = manage(&rig, "GET", &volume).json();
    assert_eq!([status(&volume), status(&renewed)], [401, 200]);
}

#[test]
fn only_force_replaces_and_makes_parents_and_codes_are_strings() {
    let rig = Rig::new();
    let volume = create(&rig, "a");
    for (request, status) in [
        ("PUT file?path=/d/f", 404),
        ("POST dir?path=/d/e", 404),
        ("PUT file?path=/d/f&force=true&mode=384", 201),
        ("PUT file?path=/d/f", 409),
        ("POST dir?path=/d", 409),
        ("POST dir?path=/d&force=true", 201),
        ("GET dir?path=/&depth=11", 400),
        ("GET path?path=", 400),
        ("DELETE path?path=/", 400),
        ("DELETE path?path=/missing", 404),
    ] {
        let mut answer = content(&rig, &volume, request);
        assert_eq!(answer.status, status, "{request}");
        assert_eq!(answer.json()["code"].is_string(), status != 201, "{request}");
    }
    assert_eq!(content(&rig, &volume, "GET path?path=d/f").json()["mode"], 0o600);
    assert_eq!(content(&rig, &volume, "PUT file?path=d/f&force=true").json()["mode"], 0o666);
    assert_eq!(content(&rig, &volume, "DELETE path?path=/d").status, 204);
    assert_eq!(content(&rig, &volume, "GET dir?path=/").json(), json!([]));
}

#[test]
fn a_mount_lasts_through_a_reboot_and_a_fork_and_does_not_stop_a_delete() {
    let rig = Rig::new();
    let volume = create(&rig, "a");
    content(&rig, &volume, "PUT file?path=/f");
    let rig = rig.create(&json!({ "volumeMounts": [{ "name": "a", "path": "/mnt/a" }] }));
    rig.pause(&json!({ "memory": false }));
    rig.resume(&json!({}));
    let forks = rig.api("POST /sandboxes/{id}/fork", &json!({ "timeout": 600 })).json();
    rig.adopt(&forks[0]["sandbox"]).run("printf ' and more' >> /mnt/a/f");
    assert_eq!(rig.run("cat /mnt/a/f"), "bytes and more");

    assert_eq!([(); 2].map(|()| manage(&rig, "DELETE", &volume).status), [204, 404]);
    assert_eq!(content(&rig, &volume, "GET file?path=/f").status, 404);
}

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::wire::{Rig, eventually, send};

const RAW: (&str, &str) = ("content-type", "application/octet-stream");

fn at(path: &str) -> Value {
    json!({ "path": path })
}

#[test]
fn entries_describe_a_links_target_and_leave_out_zeros() {
    let rig = Rig::new();
    assert_eq!(rig.filesystem("ListDir", &at("")), json!({}));
    rig.run("printf abc >file; touch empty; ln -s file near; ln -s near far; ln -s none dangling");
    let stat = |path| rig.filesystem("Stat", &at(path))["entry"].take();
    let (file, far) = (stat("~/file"), stat("far"));
    assert_eq!([&file["size"], &file["mode"]], [&json!("3"), &json!(0o644)]);
    assert_eq!([&file["permissions"], &far["permissions"]], ["-rw-r--r--", "Lrwxrwxrwx"]);
    assert_eq!([&far["type"], &far["symlinkTarget"]], ["FILE_TYPE_FILE", "/home/user/file"]);
    assert_eq!([far.get("isSymlink"), stat("empty").get("size")], [None, None]);
    assert_eq!([stat("dangling").get("type"), stat("/dev/null").get("type")], [None, None]);
    assert_eq!(rig.filesystem("Stat", &at("none"))["code"], "not_found");
}

#[test]
fn parents_are_made_and_remove_takes_everything() {
    let rig = Rig::new();
    assert_eq!(rig.filesystem("MakeDir", &at("a/b"))["entry"]["path"], "/home/user/a/b");
    assert_eq!(rig.filesystem("MakeDir", &at("a/b"))["code"], "already_exists");
    assert_eq!(rig.filesystem("MakeDir", &at("/etc/hosts"))["code"], "invalid_argument");
    rig.filesystem("Move", &json!({ "source": "a", "destination": "x/y" }));
    let listed = rig.filesystem("ListDir", &json!({ "path": "x", "depth": 2 }));
    assert_eq!(listed["entries"][1]["path"], "/home/user/x/y/b");
    assert_eq!(rig.filesystem("Remove", &at("missing")), json!({}));
    assert_eq!(rig.filesystem("Remove", &at("")), json!({}));
    assert_eq!(rig.filesystem("Stat", &at("/home/user"))["code"], "not_found");
}

#[test]
fn a_multipart_upload_skips_strange_parts_and_stops_at_a_repeated_path() {
    let rig = Rig::new();
    let post = |line, parts: &[(&str, &str)]| {
        let parts = parts.iter().map(|(name, file)| {
            let disposition = format!("form-data; name=\"{name}\"; filename=\"{file}\"");
            format!("--b\r\nContent-Disposition: {disposition}\r\n\r\n{file}\r\n")
        });
        let body = parts.collect::<Vec<_>>().concat() + "--b--\r\n";
        rig.envd(line, &[("content-type", "multipart/form-data; boundary=b")], body.as_bytes())
    };
    let mut answer = post("POST /files", &[("other", "skipped"), ("file", r#"d/q\"\\"#)]);
    assert_eq!(answer.header("content-type"), Some("text/plain; charset=utf-8"));
    let entry = json!({ "name": "q\"\\", "path": "/home/user/d/q\"\\", "type": "file" });
    assert_eq!(answer.json(), json!([entry]));
    assert_eq!(post("POST /files?path=one", &[("file", "first"), ("file", "second")]).status, 400);
    assert_eq!(rig.run("ls; cat one"), "d\none\nfirst");
}

#[test]
fn gzip_goes_both_ways_unless_a_range_is_asked_for() {
    let rig = Rig::new();
    rig.run("seq 200000 >numbers");
    let (get, gzip) = ("GET /files?path=numbers", ("accept-encoding", "gzip"));
    let packed = rig.envd(get, &[gzip], b"").rest().unwrap();
    rig.envd("POST /files?path=copy", &[RAW, ("content-encoding", "gzip")], &packed);
    rig.envd("POST /files?path=packed", &[RAW], &packed);
    assert_eq!(rig.run("cmp numbers copy && gzip -d <packed | cmp numbers && echo same"), "same\n");
    let mut part = rig.envd(get, &[gzip, ("range", "bytes=2-4")], b"");
    assert_eq!((part.status, part.rest().unwrap()), (206, b"2\n3".into()));
    assert_eq!(rig.envd("GET /files?path=/tmp", &[], b"").status, 400);
    assert_eq!(rig.envd("GET /files?path=none", &[], b"").status, 404);
}

#[test]
fn every_upload_replaces_the_metadata() {
    let rig = Rig::new();
    let metadata = || rig.filesystem("Stat", &at("f"))["entry"]["metadata"].take();
    rig.envd("POST /files?path=f", &[RAW, ("X-Metadata-Kind", "a b")], b"");
    assert_eq!(metadata(), json!({ "kind": "a b" }));
    assert_eq!(rig.envd("POST /files?path=f", &[RAW, ("x-metadata-kind", "é")], b"").status, 400);
    rig.envd("POST /files?path=f", &[RAW], b"");
    assert_eq!(metadata(), Value::Null);
}

#[test]
fn a_signature_opens_one_operation_on_one_path_until_it_expires() {
    let rig = Rig::new();
    let status = |request: &str, expiry: u64| {
        let digest = Sha256::digest(format!("/etc/hosts:read::{}:{expiry}", rig.token));
        let signature = BASE64_STANDARD_NO_PAD.encode(digest).replace('+', "%2B");
        let line = format!("{request}&signature=v1_{signature}&signature_expiration={expiry}");
        send(&rig.url, &line, &[RAW], b"").unwrap().status
    };
    assert_eq!(status("GET /files?path=/etc/hosts", 1 << 40), 200);
    assert_eq!(status("GET /files?path=/etc/hosts", 1), 401);
    assert_eq!(status("GET /files?path=/etc/group", 1 << 40), 401);
    assert_eq!(status("POST /files?path=/etc/hosts", 1 << 40), 401);
}

#[test]
fn watches_stream_and_poll() {
    let rig = Rig::new();
    let request = json!({ "path": "", "includeEntry": true });
    let mut stream = rig.stream("filesystem.Filesystem/WatchDir", &[], &request);
    assert_eq!(stream.frame(), json!({ "start": {} }));
    let watcher = rig.filesystem("CreateWatcher", &at(""));
    assert_eq!(rig.filesystem("GetWatcherEvents", &watcher), json!({}));

    rig.run("mkdir new");
    assert_eq!(stream.frame()["filesystem"]["entry"]["type"], "FILE_TYPE_DIRECTORY");
    let created = json!({ "events": [{ "name": "new", "type": "EVENT_TYPE_CREATE" }] });
    eventually(|| rig.filesystem("GetWatcherEvents", &watcher) == created);
    rig.filesystem("RemoveWatcher", &watcher);
    assert_eq!(rig.filesystem("GetWatcherEvents", &watcher)["code"], "not_found");
}

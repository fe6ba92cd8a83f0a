//! Where envd's own answer is not the contract's.

use super::*;

const STAT: &str = "/filesystem.Filesystem/Stat";
const LIST: &str = "/filesystem.Filesystem/ListDir";

#[tokio::test]
async fn special_bits_are_reported_and_can_be_cleared() {
    let fixture = Fixture::new().await;
    fixture.files.make_dir(&path("d")).await.unwrap();
    for mode in [0o3775, 0o755] {
        fixture.files.chmod(&path("d"), mode).await.unwrap();
        assert_eq!(fixture.files.stat(&path("d")).await.unwrap().mode, mode);
    }
}

#[tokio::test]
async fn the_links_of_a_listing_are_read_in_batches() {
    let fixture = Fixture::new().await;
    fixture.sh(r"mkdir d; for n in {1..150}; do ln -s $'to\n'$n d/$n; done").await;
    fixture.requests();
    let links = fixture.files.list(&path("d"), 1).await.unwrap();
    assert_eq!(links.len(), 150);
    for link in links {
        assert_eq!((link.kind, link.mode), (EntryKind::Symlink, 0o777));
        assert_eq!(link.target, Some(format!("to\n{}", link.path.name())));
    }
    assert_eq!(fixture.calls(), ["ListDir", "Start", "Start"]);
}

#[tokio::test]
async fn a_refused_change_names_its_cause_and_leaves_nothing_behind() {
    let fixture = Fixture::new().await;
    fixture.sh("mkdir -p d/sub; touch f; ln -s nowhere dangling").await;
    let files = &fixture.files;
    let codes = [
        code(files.rename(&path("nope"), &path("new/parent/x")).await),
        code(files.rename(&path("d"), &path("d/new/x")).await),
        code(files.rename(&path("d"), &path("d")).await),
        code(files.symlink(&path("d"), "f").await),
        code(files.symlink(&path("f/link"), "f").await),
        code(files.symlink(&path("new/link"), "").await),
        code(files.chmod(&path("dangling"), 0o600).await),
        code(files.make_dir(&path("f/under")).await),
        code(files.stat(&path("f/x: permission denied")).await),
        code(files.watch(&path("f"), false).await),
    ];
    let expected = "file.not-found file.invalid ok file.is-dir file.not-dir file.invalid \
                    file.not-found file.not-dir file.not-dir file.not-dir";
    assert_eq!(codes.join(" "), expected);
    assert_eq!(fixture.sh("find * | xargs").await, "d d/sub dangling f\n");
}

#[tokio::test]
async fn the_root_is_refused_before_any_request() {
    let fixture = Fixture::new().await;
    fixture.rig.standin.inject(Rule::on("POST", "/").always(), Fault::status(500));
    assert_eq!(code(fixture.files.remove(&path("/"), true).await), "file.invalid");
    assert_eq!(code(fixture.files.rename(&path("/"), &path("x")).await), "file.invalid");
    assert!(fixture.requests().is_empty());
}

#[tokio::test]
async fn a_move_whose_answer_is_lost_is_not_made_twice() {
    let fixture = Fixture::new().await;
    fixture.files.write(&path("a"), "x".into()).await.unwrap();
    fixture.inject("POST", "/filesystem.Filesystem/Move", Fault::DropAnswer);
    assert_eq!(code(fixture.files.rename(&path("a"), &path("b")).await), "sandbox.connection-lost");
    assert_eq!(fixture.calls().iter().filter(|call| *call == "Move").count(), 1);
}

#[tokio::test]
async fn the_servers_words_choose_the_code_and_only_unknown_ones_are_passed_on() {
    let fixture = Fixture::new().await;
    for (message, expected) in [
        ("its words: lstat /x: permission denied", "file.permission"),
        ("its words: /x: not a directory: input/output error", "file.io"),
    ] {
        fixture.inject(
            "POST",
            STAT,
            answer(500, &json!({ "code": "internal", "message": message })),
        );
        let failure = fixture.files.stat(&path("f")).await.unwrap_err();
        assert_eq!(failure.code(), expected);
        assert!(failure.message().starts_with("/home/user/f: "), "{failure}");
        assert_eq!(failure.message().contains(message), expected == "file.io", "{failure}");
    }
}

#[tokio::test]
async fn a_listing_may_hold_the_unknown_but_nothing_from_elsewhere() {
    let fixture = Fixture::new().await;
    let odd = json!({ "path": "/d/x", "type": "FILE_TYPE_NEW", "modifiedTime": "0001", "new": 1 });
    fixture.inject("POST", LIST, answer(200, &json!({ "entries": [odd] })));
    let entries = fixture.files.list(&path("/d"), 1).await.unwrap();
    assert_eq!((entries[0].kind, entries[0].modified_at), (EntryKind::Other, UNIX_EPOCH));

    for stray in ["/d/../etc/passwd", "/dd/x", "/d", ""] {
        fixture.inject("POST", LIST, answer(200, &json!({ "entries": [{ "path": stray }] })));
        assert_eq!(code(fixture.files.list(&path("/d"), 1).await), "provider.bad-answer");
    }
    fixture.inject("POST", LIST, answer(200, &json!({ "entries": vec![json!({}); 100_001] })));
    assert_eq!(code(fixture.files.list(&path("/d"), 1).await), "file.too-many");
}

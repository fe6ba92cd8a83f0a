//! Bulk calls, and transfers that break.

use sandplug_sandbox::{FailureKind::Unavailable, Files, NewFile, Result, Sandbox};
use sandplug_standin::daytona::{Fault, Rule};

use crate::rig::{Rig, assert_fails, path, sh};

fn codes<T>(results: &[Result<T>]) -> Vec<&str> {
    results.iter().map(|result| result.as_ref().err().map_or("ok", |it| it.code())).collect()
}

#[tokio::test]
async fn a_bulk_write_is_one_upload_and_reports_each_failure() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    sh(&sandbox, "mkdir folder; touch file").await;
    let files = ["new/a", "folder", "file/below", "b"].map(|name| NewFile::new(path(name), name));

    let results = sandbox.filesystem().write_many(files.into()).await;

    assert_eq!(codes(&results), ["ok", "file.is-dir", "file.not-dir", "ok"]);
    assert_eq!(sh(&sandbox, "cat new/a b").await, "new/ab");
    assert_eq!(rig.sent("POST", "/bulk-upload").len(), 1);
}

#[tokio::test]
async fn a_bulk_read_is_one_download_and_reports_each_failure() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    sh(&sandbox, "printf one > 'é \"a'; printf two > b; head -c 99 /dev/zero > large").await;
    let paths = ["é \"a", "missing", "large", "b"].map(path);

    let results = sandbox.filesystem().read_many(&paths, 10).await;

    assert_eq!(codes(&results), ["ok", "file.not-found", "file.too-large", "ok"]);
    assert_eq!(results.into_iter().flatten().collect::<Vec<_>>(), [b"one", b"two"]);
    assert_eq!(
        (rig.sent("POST", "/bulk-download").len(), rig.sent("GET", "/download").len()),
        (1, 2)
    );
}

#[tokio::test]
async fn a_download_that_is_cut_never_passes_for_the_whole_file() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let whole = sh(&sandbox, "seq 9999 | tee a b").await.into_bytes();
    let cut = |method, route| {
        let rule = Rule::on(method, format!("/toolbox/{}/files/{route}", sandbox.id()));
        rig.standin.inject(rule, Fault::Truncate { after_bytes: 5000, cleanly: method == "POST" });
    };

    cut("GET", "download");
    let read = sandbox.filesystem().read(&path("a"), 1 << 20).await;
    assert_fails(read, Unavailable, "provider.unreachable");

    cut("POST", "bulk-download");
    for content in sandbox.filesystem().read_many(&["a", "b"].map(path), 1 << 20).await {
        assert_eq!(content.unwrap(), whole);
    }
}

//! Writing many files at once.

use super::*;

fn numbered(count: usize) -> Vec<NewFile> {
    (0..count).map(|n| NewFile::new(path(&format!("d/é {n};%22")), n.to_string())).collect()
}

#[tokio::test]
async fn a_new_batch_is_one_check_one_upload_and_one_command_for_each_mode() {
    let fixture = Fixture::new().await;
    let modes = [0o600, 0o4755].into_iter().cycle();
    let batch = numbered(200).into_iter().zip(modes).map(|(file, mode)| file.mode(mode));
    fixture.files.write_many(batch.collect()).await.into_iter().for_each(Result::unwrap);
    assert_eq!(fixture.calls(), ["Start", "files", "Start", "Start"]);
    assert_eq!(fixture.text("d/é 199;%22").await, "199");
    assert_eq!(fixture.sh("stat -c %a d/* | sort | uniq -c | xargs").await, "100 4755 100 600\n");
}

#[tokio::test]
async fn a_batch_that_replaces_files_is_one_check_one_upload_and_one_commit() {
    let fixture = Fixture::new().await;
    fixture.files.write_many(numbered(200)).await.into_iter().for_each(Result::unwrap);
    fixture.requests();
    fixture.files.write_many(numbered(200)).await.into_iter().for_each(Result::unwrap);
    assert_eq!(fixture.calls(), ["Start", "files", "Start"]);
    assert_eq!(fixture.sh("ls -A d | wc -l").await, "200\n");
}

#[tokio::test]
async fn a_repeated_path_or_an_awkward_name_starts_another_request() {
    let fixture = Fixture::new().await;
    let names = ["a", "b", "a", "c", "x\r\ny", "d", "e"];
    let mut batch: Vec<_> =
        names.iter().zip(0..).map(|(name, n)| NewFile::new(path(name), format!("{n}"))).collect();
    batch[0].mode = Some(0o700);
    fixture.files.write_many(batch).await.into_iter().for_each(Result::unwrap);
    assert_eq!(fixture.calls(), ["Start", "files", "Start", "files", "files", "files"]);
    assert_eq!([fixture.text("a").await, fixture.text("x\r\ny").await], ["2", "4"]);
    assert_eq!(fixture.files.stat(&path("a")).await.unwrap().mode, 0o700);
}

#[tokio::test]
async fn each_refused_file_gets_its_own_failure() {
    let fixture = Fixture::new().await;
    let mut batch = ["a", "/tmp", "a/under", "b", "c"].map(|name| NewFile::new(path(name), "x"));
    batch[4].mode = Some(0o10_000);
    let codes: Vec<_> =
        fixture.files.write_many(batch.into()).await.into_iter().map(code).collect();
    assert_eq!(codes, ["ok", "file.is-dir", "file.not-dir", "ok", "file.invalid"]);
    assert_eq!(fixture.sh("ls").await, "a\nb\n");
}

#[tokio::test]
async fn a_dead_sandbox_fails_the_rest_without_a_request_each() {
    let fixture = Fixture::new().await;
    fixture.sandbox.destroy().await.unwrap();
    fixture.requests();
    let codes: Vec<_> =
        fixture.files.write_many(numbered(600)).await.into_iter().map(code).collect();
    assert_eq!(codes, ["sandbox.gone"; 600]);
    assert_eq!(fixture.calls().iter().filter(|call| *call == "Start").count(), 1);
}

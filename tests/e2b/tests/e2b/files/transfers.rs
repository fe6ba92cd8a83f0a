//! Downloads and uploads that go wrong.

use super::*;

#[tokio::test]
async fn a_read_or_a_stat_is_one_request_and_a_write_two() {
    let fixture = Fixture::new().await;
    fixture.files.write(&path("f"), "x".into()).await.unwrap();
    assert_eq!(fixture.text("f").await, "x");
    fixture.files.stat(&path("f")).await.unwrap();
    fixture.files.list(&path("d/.."), 1).await.unwrap();
    assert_eq!(fixture.calls(), ["files", "Start", "files", "Stat", "ListDir"]);

    // A stream cannot be sent again if the sandbox has moved, so that is found out first.
    fixture.files.write_stream(&path("f"), source(["y"])).await.unwrap();
    assert_eq!(fixture.calls(), ["Stat", "files", "Start"]);
}

#[tokio::test]
async fn a_download_that_stops_early_is_never_a_short_file() {
    let fixture = Fixture::new().await;
    fixture.files.write(&path("f"), noise(4 << 20)).await.unwrap();
    let (plain, gzip) = (&fixture.files, &fixture.files.clone().with_gzip().unwrap());
    for (files, fault, expected) in [
        (plain, Fault::Cut { after_frames: 1 }, "sandbox.connection-lost"),
        (gzip, Fault::Cut { after_frames: 1 }, "sandbox.connection-lost"),
        // A compressed answer states no length, so only gzip's own trailer shows this.
        (gzip, Fault::End { after_frames: 1 }, "file.io"),
        (gzip, Fault::End { after_frames: 0 }, "file.io"),
        (plain, Fault::status(206).body("part"), "provider.bad-answer"),
    ] {
        fixture.inject("GET", "/files", fault);
        assert_eq!(code(files.read(&path("f"), usize::MAX).await), expected);
    }
}

#[tokio::test]
async fn a_transfer_times_out_when_the_sandbox_goes_silent() {
    let fixture = Fixture::new().await;
    fixture.files.write(&path("f"), noise(4 << 20)).await.unwrap();
    let (files, file) = (fixture.impatient(), path("f"));
    fixture.inject("GET", "/files", Fault::Stall { after_frames: 1 });
    fixture.rig.standin.inject(Rule::on("POST", "/files").always(), Fault::Delay(MAX_WAIT));
    let (other, endless) = (path("g"), stream::repeat(Ok(noise(1 << 20))).boxed());
    fixture.sh("mkfifo pipe").await;
    let pipe = path("pipe");
    let (read, whole, streamed, blocked) = tokio::join!(
        files.read(&file, usize::MAX),
        files.write(&other, "x".into()),
        files.write_stream(&other, source(["x"])),
        files.write_stream(&pipe, endless),
    );
    assert_eq!([code(read), code(whole), code(streamed), code(blocked)], ["provider.timeout"; 4]);
}

#[tokio::test]
async fn a_slow_source_or_reader_may_outlast_the_timeout() {
    let fixture = Fixture::new().await;
    let (files, file) = (fixture.impatient(), path("f"));
    let dawdle = || sleep(Duration::from_millis(2500));
    let late = stream::once(dawdle()).map(|()| Ok("late".into()));
    assert_eq!(files.write_stream(&file, source(["early"]).chain(late).boxed()).await.unwrap(), 9);

    let chunks = files.read_stream(&file).await.unwrap();
    dawdle().await;
    assert_eq!(chunks.try_collect::<Vec<_>>().await.unwrap().concat(), b"earlylate");
}

#[tokio::test]
async fn only_what_is_in_memory_is_sent_again() {
    let fixture = Fixture::new().await;
    for fault in [Fault::status(503), Fault::status(429), Fault::DropAnswer] {
        fixture.inject("POST", "/files", fault.clone());
        fixture.files.write(&path("a"), "whole".into()).await.unwrap();
        fixture.inject("GET", "/files", fault.clone());
        assert_eq!(fixture.text("a").await, "whole");
        fixture.inject("POST", "/files", fault.clone());
        let batch = vec![NewFile::new(path("b"), "1"), NewFile::new(path("c"), "2")];
        fixture.files.write_many(batch).await.into_iter().for_each(Result::unwrap);
        assert_eq!(fixture.transfers().len(), 6);

        fixture.inject("POST", "/files", fault);
        assert!(fixture.files.write_stream(&path("d"), source(["once"])).await.is_err());
        assert_eq!(fixture.transfers().len(), 1);
    }
}

#[tokio::test]
async fn a_source_that_fails_midway_fails_the_upload_in_its_own_words() {
    for fixture in [Fixture::new().await, Fixture::with_envd("0.5.6").await] {
        let (file, (chunks, content)) = (path("f"), mpsc::unbounded());
        let breaking = async {
            chunks.unbounded_send(Ok(noise(1 << 20))).unwrap();
            eventually(async || fixture.sh("ls -A").await.contains(".sandplug-draft-")).await;
            chunks.unbounded_send(Err(Failure::invalid("test.source", "it broke"))).unwrap();
        };
        let (written, ()) =
            tokio::join!(fixture.files.write_stream(&file, content.boxed()), breaking);
        assert_eq!(code(written), "test.source");
        eventually(async || !fixture.sh("ls -A").await.contains(".sandplug-draft-")).await;
    }
}

#[tokio::test]
async fn a_refusal_ends_an_upload_whose_source_is_still_waiting() {
    let fixture = Fixture::new().await;
    let (home, content) = (path("."), source(["x"]).chain(stream::pending()).boxed());
    let refused = timeout(MAX_WAIT, fixture.files.write_stream(&home, content)).await.unwrap();
    assert_eq!(code(refused), "file.is-dir");
}

#[tokio::test]
async fn an_upload_counts_only_once_envd_confirms_it() {
    let fixture = Fixture::new().await;
    for body in ["[]", "", "<html>welcome</html>"] {
        fixture.inject("POST", "/files", Fault::status(200).body(body));
        assert_eq!(code(fixture.files.write(&path("f"), "x".into()).await), "provider.bad-answer");
    }
    fixture.inject("POST", "/files", answer(507, &json!({ "code": 507, "message": "full" })));
    assert_eq!(code(fixture.files.write(&path("f"), "x".into()).await), "file.disk-full");

    fixture.sh("touch file").await;
    let failure = fixture.files.write(&path("file/under"), "x".into()).await.unwrap_err();
    assert!(failure.message().starts_with("/home/user/file/under:"), "not the draft: {failure}");
}

#[tokio::test]
async fn an_old_envd_gets_forms_and_is_told_the_user() {
    let fixture = Fixture::with_envd("0.3.9").await;
    let name = "new\nline \"quoted\"";
    fixture.files.write(&path(name), "whole".into()).await.unwrap();
    assert_eq!(fixture.files.write_stream(&path("s"), source(["a", "", "b"])).await.unwrap(), 2);
    let uploads = fixture.transfers();
    assert_eq!(uploads.len(), 2);
    for request in uploads {
        assert!(request.headers["content-type"].starts_with("multipart/form-data"));
        assert!(request.query.ends_with("&username=user"), "{}", request.query);
    }
    assert_eq!([fixture.text(name).await, fixture.text("s").await], ["whole", "ab"]);
}

#[tokio::test]
async fn a_dead_sandbox_is_not_a_missing_file() {
    let fixture = Fixture::new().await;
    fixture.sandbox.destroy().await.unwrap();
    let (files, file) = (&fixture.files, path("f"));
    let codes = [
        code(files.read(&file, 1).await),
        code(files.write(&file, "x".into()).await),
        code(files.write_stream(&file, source(["x"])).await),
        code(files.exists(&file).await),
        code(files.chmod(&file, 0o600).await),
        code(files.watch(&file, false).await),
    ];
    assert_eq!(codes, ["sandbox.gone"; 6]);
}

#[tokio::test]
async fn an_empty_user_is_not_the_default_one() {
    let fixture = Fixture::new().await;
    let nobody = fixture.files.clone().as_user("");
    assert_eq!(code(nobody.write(&path("f"), "x".into()).await), "user.unknown");
    assert_eq!(code(nobody.upload_url(&path("f"), None)), "user.unknown");
    assert!(fixture.requests().is_empty());
}

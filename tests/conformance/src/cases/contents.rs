//! Reading and writing files.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use sandplug_sandbox::{
    Command, Failure,
    FailureKind::{Invalid, Limit, NotFound},
    NewFile,
};
use tokio::time::timeout;

use crate::{
    machine::{assert_fails, noise, path},
    trial::Trial,
};

pub(crate) async fn every_byte_value_survives(trial: &Trial) {
    let machine = trial.machine().await;
    let bytes: Vec<u8> = (0..=255).collect();
    machine.fs().write(&path("all"), bytes.clone().into()).await.unwrap();
    assert_eq!(machine.fs().read(&path("all"), 256).await.unwrap(), bytes);
    assert_eq!(machine.run(Command::new(["cat", "all"])).await.stdout, bytes);
    let digest = "40aff2e9d2d8922e47afd4648e6967497158785fbd1da870e7110266bf944880";
    assert_eq!(machine.sh("sha256sum all").await, format!("{digest}  all\n"));
}

pub(crate) async fn an_empty_file_is_not_a_missing_one(trial: &Trial) {
    let files = trial.machine().await.fs();
    assert_eq!(files.write_stream(&path("e"), stream::empty().boxed()).await.unwrap(), 0);
    assert_eq!(files.read(&path("e"), 0).await.unwrap(), b"");
    assert_eq!(files.stat(&path("e")).await.unwrap().size, 0);
    assert_fails(files.read_stream(&path("nope")).await, NotFound, "file.not-found");
}

pub(crate) async fn a_write_makes_parents_and_replaces_all_but_the_mode(trial: &Trial) {
    let (files, file) = (trial.machine().await.fs(), path("a/b/file"));
    files.write(&file, "the longer one".into()).await.unwrap();
    assert_eq!(files.stat(&file).await.unwrap().mode, 0o644);
    assert_eq!(files.stat(&path("a/b")).await.unwrap().mode, 0o755);

    files.chmod(&file, 0o750).await.unwrap();
    files.write(&file, "short".into()).await.unwrap();
    assert_eq!(files.read(&file, 100).await.unwrap(), b"short");
    assert_eq!(files.stat(&file).await.unwrap().mode, 0o750);
}

pub(crate) async fn a_read_past_its_bound_is_refused(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("five"), "12345".into()).await.unwrap();
    assert_eq!(files.read(&path("five"), 5).await.unwrap(), b"12345");
    assert_fails(files.read(&path("five"), 4).await, Limit, "file.too-large");
}

pub(crate) async fn a_folder_is_not_a_file_nor_a_file_a_folder(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("dir/file"), "kept".into()).await.unwrap();
    assert_fails(files.read(&path("dir"), 100).await, Invalid, "file.is-dir");
    assert_fails(files.write(&path("dir"), "x".into()).await, Invalid, "file.is-dir");
    assert!(files.write(&path("dir/file/under"), "x".into()).await.is_err());
    assert_eq!(files.read(&path("dir/file"), 100).await.unwrap(), b"kept");
}

pub(crate) async fn a_large_file_streams_both_ways(trial: &Trial) {
    let (files, file) = (trial.machine().await.fs(), path("large"));
    let content = noise((12 << 20) + 1);
    let mut chunks: Vec<_> = content.chunks(700_001).map(|part| Ok(part.to_vec().into())).collect();
    chunks.insert(1, Ok(Vec::new().into()));
    let size = files.write_stream(&file, stream::iter(chunks).boxed()).await.unwrap();
    assert_eq!(size, content.len() as u64);

    let mut abandoned = files.read_stream(&file).await.unwrap();
    abandoned.try_next().await.unwrap();
    let chunks: Vec<_> = files.read_stream(&file).await.unwrap().try_collect().await.unwrap();
    assert!(chunks.iter().all(|chunk| chunk.len() <= 8 << 20), "the file came in one piece");
    assert!(chunks.concat() == content, "the content changed");
}

pub(crate) async fn a_failing_source_fails_the_write_and_leaves_the_old_content(trial: &Trial) {
    let files = trial.machine().await.fs();
    let failing = || {
        let failure = Failure::invalid("test.source", "the source broke");
        stream::iter([Ok(noise(2 << 20).into()), Err(failure)]).boxed()
    };
    assert!(files.write_stream(&path("d/f"), failing()).await.is_err());
    assert!(!files.exists(&path("d/f")).await.unwrap());
    files.write(&path("d/f"), "old".into()).await.unwrap();
    assert!(files.write_stream(&path("d/f"), failing()).await.is_err());
    assert_eq!(files.read(&path("d/f"), 100).await.unwrap(), b"old");
}

pub(crate) async fn a_write_keeps_every_name_of_the_file(trial: &Trial) {
    let machine = trial.machine().await;
    let setup = "mkdir d closed; echo old > d/one; chmod 640 d/one; ln -s ../d/one closed/link
        echo old > d/first; chmod 600 d/first; ln d/first second; touch closed/f; chmod 555 closed";
    machine.sh(setup).await;
    let (files, names) = (machine.fs(), ["closed/link", "d/first", "closed/f"]);
    let look = "cat d/one second closed/f; stat -c ' %a %h %U' d/one second; ls -A d closed";

    for text in ["longer than before", "", "x"] {
        for name in names {
            files.write(&path(name), text.into()).await.unwrap();
        }
        let listing = "closed:
f
link

d:
first
one
";
        let expected = format!(
            "{} 640 1 user
 600 2 user
{listing}",
            text.repeat(3)
        );
        assert_eq!(machine.sh(look).await, expected);
    }
    let chunks = stream::iter([Ok("y".into())]).boxed();
    files.write_stream(&path("second"), chunks).await.unwrap();
    let batch = vec![NewFile::new(path("d/one"), "z").mode(0o700)];
    files.write_many(batch).await.into_iter().for_each(Result::unwrap);
    assert_eq!(
        machine.sh("cat d/first closed/link; stat -c %a d/one").await,
        "yz700
"
    );
}

pub(crate) async fn a_reader_sees_the_old_file_or_the_new(trial: &Trial) {
    let (files, file) = (trial.machine().await.fs(), path("f"));
    let version = |number: u8| vec![number; 1 << 20];
    files.write(&file, version(0).into()).await.unwrap();
    let writing = async {
        for number in 1..=8 {
            files.write(&file, version(number).into()).await.unwrap();
            let batch = vec![NewFile::new(file.clone(), version(number + 100))];
            files.write_many(batch).await.into_iter().for_each(Result::unwrap);
        }
    };
    let reading = async {
        loop {
            let content = files.read(&file, 2 << 20).await.unwrap();
            assert!(content.first().is_some_and(|&first| content == version(first)), "a mix");
        }
    };
    tokio::select! {
        () = writing => {}
        () = reading => {}
    }
}

pub(crate) async fn many_files_are_written_in_order_with_a_result_each(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.make_dir(&path("dir")).await.unwrap();
    let results = files
        .write_many(vec![
            NewFile::new(path("twice"), "first"),
            NewFile::new(path("dir"), "refused"),
            NewFile::new(path("bin/tool"), "").mode(0o775),
            NewFile::new(path("twice"), "second"),
        ])
        .await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true]);
    assert_eq!(files.read(&path("twice"), 100).await.unwrap(), b"second");
    assert_eq!(files.stat(&path("twice")).await.unwrap().mode, 0o644);
    assert_eq!(files.stat(&path("bin/tool")).await.unwrap().mode, 0o775);
    assert!(files.write_many(Vec::new()).await.is_empty());
}

pub(crate) async fn awkward_names_stay_text(trial: &Trial) {
    let files = trial.machine().await.fs();
    let mut names =
        [" a b ", "café", "a -> b", "new\nline", "-rf", "%41+&?#=", "'\"\\", "$(id)", "*", "~"];
    names.sort_unstable();
    let at = |folder, name| path(folder).join(name).unwrap();
    let batch = names.map(|name| NewFile::new(at("old", name), name).mode(0o600));
    files.write_many(batch.into()).await.into_iter().for_each(Result::unwrap);
    for name in names {
        files.rename(&at("old", name), &at("new", name)).await.unwrap();
        assert_eq!(files.read(&at("new", name), 100).await.unwrap(), name.as_bytes());
    }
    let listed = files.list(&path("new"), 1).await.unwrap();
    assert_eq!(listed.iter().map(|entry| entry.path.name()).collect::<Vec<_>>(), names);

    files.remove(&at("new", "*"), false).await.unwrap();
    assert_eq!(files.list(&path("new"), 1).await.unwrap().len(), names.len() - 1);
}

pub(crate) async fn a_fifo_holds_up_nothing_else(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkfifo pipe; echo ok > file").await;
    let files = machine.fs();
    // Whether it is refused or waits is the provider's choice.
    let _ = timeout(Duration::from_secs(1), files.read(&path("pipe"), 100)).await;
    assert_eq!(files.read(&path("file"), 100).await.unwrap(), b"ok\n");
    assert_eq!(machine.sh("cat file").await, "ok\n");
}

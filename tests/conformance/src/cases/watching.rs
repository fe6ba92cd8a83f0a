//! Watching a folder. No case relies on the order or number of events for one change.

use futures::TryStreamExt;
use sandplug_sandbox::{
    Change,
    ChangeKind::{self, Attributes, Created, Overflow, Removed, Renamed, Written},
    ChangeStream,
    FailureKind::NotFound,
};
use tokio::time::timeout;

use crate::{
    machine::{MAX_WAIT, assert_fails, eventually, path},
    trial::Trial,
};

async fn next(changes: &mut ChangeStream, seen: &[Change]) -> Change {
    match timeout(MAX_WAIT, changes.try_next()).await {
        Ok(Ok(Some(change))) => change,
        other => panic!("after {seen:?} came {other:?}"),
    }
}

/// Reads until all of `wanted` have come, and returns all that came.
async fn expect(changes: &mut ChangeStream, wanted: &[(ChangeKind, &str)]) -> Vec<Change> {
    let mut seen = Vec::new();
    while !wanted.iter().all(|&(kind, path)| seen.contains(&Change { kind, path: path.into() })) {
        seen.push(next(changes, &seen).await);
    }
    seen
}

pub(crate) async fn every_kind_of_change_is_reported(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir w; touch w/before").await;
    let mut changes = machine.fs().watch(&path("w"), false).await.unwrap();
    for (script, wanted) in [
        ("echo a > 'w/a é'", &[(Created, "a é"), (Written, "a é")][..]),
        ("chmod 600 'w/a é'", &[(Attributes, "a é")]),
        ("mv 'w/a é' w/b", &[(Renamed, "a é"), (Created, "b")]),
        ("rm w/b", &[(Removed, "b")]),
    ] {
        machine.sh(script).await;
        let seen = expect(&mut changes, wanted).await;
        assert!(seen.iter().all(|change| change.path != "before"), "{seen:?}");
    }
}

pub(crate) async fn only_a_recursive_watch_sees_into_folders(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.make_dir(&path("w/old")).await.unwrap();
    let mut shallow = files.watch(&path("w"), false).await.unwrap();
    let mut deep = files.watch(&path("w"), true).await.unwrap();

    files.write(&path("w/old/file"), "x".into()).await.unwrap();
    expect(&mut deep, &[(Created, "old/file")]).await;
    drop(deep);
    files.make_dir(&path("w/last")).await.unwrap();
    let seen = expect(&mut shallow, &[(Created, "last")]).await;
    assert!(seen.iter().all(|change| !change.path.contains('/')), "{seen:?}");
}

pub(crate) async fn a_recursive_watch_takes_in_new_folders(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.make_dir(&path("w")).await.unwrap();
    let mut changes = files.watch(&path("w"), true).await.unwrap();
    files.make_dir(&path("w/new")).await.unwrap();
    expect(&mut changes, &[(Created, "new")]).await;

    // A provider may announce a folder just before it starts to watch it.
    let keep_writing = eventually("a write is seen", async || {
        files.write(&path("w/new/file"), "x".into()).await.unwrap();
        false
    });
    tokio::select! {
        _ = expect(&mut changes, &[(Written, "new/file")]) => {}
        () = keep_writing => {}
    }
}

pub(crate) async fn unread_changes_are_kept_or_reported_as_lost(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir w").await;
    let mut changes = machine.fs().watch(&path("w"), false).await.unwrap();
    machine.sh("for n in {1..3000}; do : > w/$n; done").await;

    let mut created = std::collections::BTreeSet::new();
    while created.len() < 3000 {
        match next(&mut changes, &[]).await {
            Change { kind: Overflow, path } => return assert_eq!(path, ""),
            Change { kind: Created, path } => drop(created.insert(path)),
            _ => {}
        }
    }
}

pub(crate) async fn a_missing_folder_cannot_be_watched(trial: &Trial) {
    let files = trial.machine().await.fs();
    for recursive in [false, true] {
        assert_fails(files.watch(&path("nope"), recursive).await, NotFound, "file.not-found");
    }
}

pub(crate) async fn a_watch_ends_with_its_sandbox(trial: &Trial) {
    let machine = trial.machine().await;
    let changes = machine.fs().watch(&path("."), false).await.unwrap();
    machine.destroy().await.unwrap();
    let rest = timeout(MAX_WAIT, changes.try_collect::<Vec<_>>()).await;
    if let Err(failure) = rest.expect("the watch outlived its sandbox") {
        assert_eq!(failure.code(), "sandbox.gone", "{failure}");
    }
}

pub(crate) async fn a_recursive_watch_outlasts_folders_that_come_and_go(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir -p w/src/{a,b,c}/d; touch w/src/{a,b,c}/d/file").await;
    let mut changes = machine.fs().watch(&path("w"), true).await.unwrap();
    let churn = "cd w; for n in {1..20}; do mkdir t$n; rmdir t$n; done; cp -r src c; rm -rf c";
    machine.sh(&format!("{churn}; touch src/a/d/last")).await;
    expect(&mut changes, &[(Removed, "t20"), (Removed, "c"), (Created, "src/a/d/last")]).await;
}

pub(crate) async fn a_moved_folder_takes_only_its_own_paths_along(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir -p w/s w/s2 w/leaving").await;
    let mut changes = machine.fs().watch(&path("w"), true).await.unwrap();
    machine.sh("cd w; mv s r; echo x > s2/f").await;
    expect(&mut changes, &[(Renamed, "s"), (Created, "r"), (Created, "s2/f")]).await;

    machine.sh("cd w; mv leaving ../gone; echo x > ../gone/f; touch r/last").await;
    let seen = expect(&mut changes, &[(Renamed, "leaving"), (Created, "r/last")]).await;
    assert!(seen.iter().all(|change| !change.path.starts_with("leaving/")), "{seen:?}");
}

pub(crate) async fn a_link_to_a_folder_can_be_watched(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir -p w/inner; ln -s w link").await;
    let mut changes = machine.fs().watch(&path("link"), true).await.unwrap();
    machine.sh("touch w/inner/new").await;
    expect(&mut changes, &[(Created, "inner/new")]).await;
}

//! Folders that outlive sandboxes.

use std::sync::Arc;

use sandplug_sandbox::{
    EntryKind,
    FailureKind::{Conflict, NotFound, Unsupported},
    Files, Mount, Result, Stored, feature,
};

use crate::{
    machine::{Machine, assert_fails, noise, once_free, path},
    trial::Trial,
};

/// A sandbox with the volume at `/mnt/data`.
async fn mount(trial: &Trial, name: &str) -> Result<Machine> {
    trial.try_machine(|spec| spec.volumes = vec![Mount::new(name, path("/mnt/data"))]).await
}

async fn content(trial: &Trial, volume: &Stored) -> Result<Arc<dyn Files>> {
    trial.provider.volumes()?.files(&volume.id).await
}

async fn listed(trial: &Trial, ending: &str) -> Vec<Stored> {
    let mut found = trial.provider.volumes().unwrap().list(&trial.name(ending)).await.unwrap();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

pub(crate) async fn volumes_are_named_once_listed_by_prefix_and_deleted_alone(trial: &Trial) {
    let mut all = Vec::new();
    for name in ["a", "a-2", "b"] {
        all.push(trial.volume(name).await.unwrap());
    }
    assert_eq!(all[0].name, trial.name("a"));
    assert_fails(trial.volume("a").await, Conflict, "volume.exists");
    assert_eq!(listed(trial, "").await, all);
    assert_eq!(listed(trial, "a").await, all[..2]);

    for id in [&all[0].id, &all[0].id, &format!("x/../{}", all[1].id), "", ".", ".."] {
        trial.provider.volumes().unwrap().delete(id).await.unwrap();
    }
    assert_eq!(listed(trial, "").await, all[1..]);
}

pub(crate) async fn content_outlives_a_sandbox(trial: &Trial) {
    let (volume, other) = (trial.volume("a").await.unwrap(), trial.volume("b").await.unwrap());
    let first = mount(trial, &volume.name).await.unwrap();
    first.sh("mkdir /mnt/data/sub && echo kept > /mnt/data/sub/note").await;
    first.destroy().await.unwrap();

    let mounts =
        vec![Mount::new(volume.name, path("new/a")), Mount::new(other.name, path("new/b"))];
    let second = trial.machine_with(|spec| spec.volumes = mounts).await;
    assert_eq!(second.sh("cat new/a/sub/note && ls -A new/b").await, "kept\n");
}

pub(crate) async fn a_volume_stays_mounted_through_a_rest(trial: &Trial) {
    let volume = trial.volume("a").await.unwrap();
    let machine = mount(trial, &volume.name).await.unwrap();
    if trial.has(feature::VOLUMES_PAUSE) {
        machine.pause().await;
        machine.resume().await;
    } else {
        trial.assert_unsupported(machine.lifecycle().unwrap().pause().await);
    }
    machine.sh("printf 1 >> /mnt/data/log").await;
    machine.stop().await;
    machine.resume().await;
    machine.sh("printf 2 >> /mnt/data/log").await;
    machine.destroy().await.unwrap();
    assert_eq!(mount(trial, &volume.name).await.unwrap().sh("cat /mnt/data/log").await, "12");
}

pub(crate) async fn an_unknown_volume_creates_nothing(trial: &Trial) {
    for name in [&trial.name("unknown"), "..", ""] {
        assert_fails(mount(trial, name).await, NotFound, "volume.not-found");
    }
    assert!(trial.listed(&[]).await.is_empty());
    assert_eq!(listed(trial, "").await, []);
}

pub(crate) async fn a_mounted_volume_is_deleted_or_left_whole(trial: &Trial) {
    let volumes = trial.provider.volumes().unwrap();
    let volume = trial.volume("a").await.unwrap();
    let machine = mount(trial, &volume.name).await.unwrap();
    machine.sh("echo old > /mnt/data/note").await;
    match volumes.delete(&volume.id).await {
        Ok(()) => assert_eq!(listed(trial, "").await, []),
        refused => {
            assert_fails(refused, Conflict, "volume.in-use");
            assert_eq!(machine.sh("cat /mnt/data/note").await, "old\n");
        }
    }
    machine.destroy().await.unwrap();
    once_free(async || volumes.delete(&volume.id).await).await.unwrap();

    let namesake = trial.volume("a").await.unwrap();
    assert_eq!(mount(trial, &namesake.name).await.unwrap().sh("ls -A /mnt/data").await, "");
}

pub(crate) async fn a_snapshot_holds_nothing_of_a_volume(trial: &Trial) {
    let source = mount(trial, &trial.volume("a").await.unwrap().name).await.unwrap();
    source.sh("touch /mnt/data/note").await;
    match trial.snapshot(&source, "a", None).await {
        Ok(snapshot) => {
            let restored = trial.machine_with(|spec| spec.snapshot = Some(snapshot.id)).await;
            restored.sh("test ! -e /mnt/data/note").await;
        }
        Err(failure) => assert!(matches!(failure.kind(), Conflict | Unsupported), "{failure}"),
    }
    source.sh("test -e /mnt/data/note").await;
}

pub(crate) async fn content_is_used_with_no_sandbox(trial: &Trial) {
    let volume = trial.volume("a").await.unwrap();
    let files = content(trial, &volume).await.unwrap();
    let (top, folder, file) = (path("/"), path("/a b"), path("/a b/é&?#%.bin"));
    assert_eq!(files.list(&top, 1).await.unwrap(), []);
    assert_fails(files.read(&file, 1).await, NotFound, "file.not-found");

    files.write(&file, "longer than nothing".into()).await.unwrap();
    files.write(&file, noise(100_000).into()).await.unwrap();
    assert!(files.read(&file, 100_000).await.unwrap() == noise(100_000));
    files.chmod(&file, 0o640).await.unwrap();
    let entry = files.stat(&file).await.unwrap();
    assert_eq!((entry.kind, entry.size, entry.mode), (EntryKind::File, 100_000, 0o640));
    files.make_dir(&path("/c/d")).await.unwrap();
    let entries = files.list(&top, 2).await.unwrap();
    let paths: Vec<_> = entries.iter().map(|entry| entry.path.as_str()).collect();
    assert_eq!(paths, [folder.as_str(), file.as_str(), "/c", "/c/d"]);

    assert_fails(files.remove(&folder, false).await, Conflict, "file.not-empty");
    files.remove(&folder, true).await.unwrap();
    assert!(!files.exists(&file).await.unwrap());

    trial.provider.volumes().unwrap().delete(&volume.id).await.unwrap();
    assert_fails(content(trial, &volume).await, NotFound, "volume.not-found");
}

pub(crate) async fn moving_and_linking_work_or_are_unsupported(trial: &Trial) {
    let files = content(trial, &trial.volume("a").await.unwrap()).await.unwrap();
    let (old, new, link) = (path("/old"), path("/new"), path("/link"));
    files.write(&old, "x".into()).await.unwrap();
    let linked = files.symlink(&link, "old").await;
    assert_eq!(files.exists(&link).await.unwrap(), linked.is_ok());
    let moved = files.rename(&old, &new).await;
    assert_eq!(files.read(if moved.is_ok() { &new } else { &old }, 1).await.unwrap(), b"x");
    let watched = files.watch(&path("/"), false).await;

    for failure in [linked.err(), moved.err(), watched.err()].into_iter().flatten() {
        assert_eq!(failure.kind(), Unsupported, "{failure}");
    }
}

pub(crate) async fn a_sandbox_and_the_content_calls_see_the_same(trial: &Trial) {
    let volume = trial.volume("a").await.unwrap();
    let files = content(trial, &volume).await.unwrap();
    files.write(&path("/in/note"), "quiet".into()).await.unwrap();

    let machine = mount(trial, &volume.name).await.unwrap();
    machine.sh("cd /mnt/data && tr a-z A-Z < in/note > out").await;
    machine.destroy().await.unwrap();
    assert_eq!(files.read(&path("/out"), 100).await.unwrap(), b"QUIET");
}

//! Describing, listing, moving and removing files.

use std::time::{Duration, UNIX_EPOCH};

use sandplug_sandbox::{
    EntryKind::{Dir, File, Other, Symlink},
    FailureKind::{Conflict, Invalid, Limit, NotFound},
    Files, SandboxPath,
};

use crate::{
    machine::{assert_fails, path},
    trial::Trial,
};

async fn listed(files: &dyn Files, folder: &str, depth: u32) -> Vec<String> {
    let entries = files.list(&path(folder), depth).await.unwrap();
    entries.iter().map(|entry| entry.path.relative_to(&path(folder)).unwrap().into()).collect()
}

pub(crate) async fn stat_and_list_describe_every_kind_alike(trial: &Trial) {
    let machine = trial.machine().await;
    machine
        .sh("mkdir d; cd d; printf 12345 > file; chmod 640 file; touch -d @1000000000 file
             mkdir -m 711 dir; ln -s ./file link; ln -s nowhere dangling; mkfifo pipe")
        .await;
    let files = machine.fs();
    let entries = files.list(&path("d"), 1).await.unwrap();
    let seen = entries.iter().map(|e| (e.path.name(), e.kind, e.size, e.target.as_deref()));
    let expected = [
        ("dangling", Symlink, 0, Some("nowhere")),
        ("dir", Dir, 0, None),
        ("file", File, 5, None),
        ("link", Symlink, 0, Some("./file")),
        ("pipe", Other, 0, None),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert_eq!((entries[1].mode, entries[2].mode), (0o711, 0o640));
    assert_eq!(entries[2].modified_at, UNIX_EPOCH + Duration::from_secs(1_000_000_000));
    for entry in entries {
        assert_eq!(files.stat(&entry.path).await.unwrap(), entry);
    }
}

pub(crate) async fn a_missing_path_is_not_found_everywhere(trial: &Trial) {
    let (files, nope) = (trial.machine().await.fs(), path("nope"));
    assert_fails(files.stat(&nope).await, NotFound, "file.not-found");
    assert_fails(files.list(&nope, 1).await, NotFound, "file.not-found");
    assert_fails(files.chmod(&nope, 0o600).await, NotFound, "file.not-found");
    assert_fails(files.rename(&nope, &path("other")).await, NotFound, "file.not-found");
    for recursive in [false, true] {
        assert_fails(files.remove(&nope, recursive).await, NotFound, "file.not-found");
    }

    files.write(&path("file"), "x".into()).await.unwrap();
    for (name, exists) in [("/", true), ("file", true), ("nope", false), ("file/under", false)] {
        assert_eq!(files.exists(&path(name)).await.unwrap(), exists, "{name}");
    }
}

pub(crate) async fn a_listing_is_sorted_to_its_depth_and_enters_no_link(trial: &Trial) {
    let files = trial.machine().await.fs();
    for name in ["d/b", "d/a/x/deep", "d/a.txt", "d/.hidden"] {
        files.write(&path(name), "".into()).await.unwrap();
    }
    files.symlink(&path("d/loop"), ".").await.unwrap();
    assert_eq!(listed(&*files, "d", 1).await, [".hidden", "a", "a.txt", "b", "loop"]);
    assert_eq!(listed(&*files, "d", 2).await, [".hidden", "a", "a.txt", "a/x", "b", "loop"]);
    assert_eq!(listed(&*files, "d", u32::MAX).await.len(), 7);
    assert_eq!(listed(&*files, "d/loop/a", 1).await, ["x"]);
    assert_eq!(listed(&*files, "d/loop", 1).await.len(), 5);
    assert_fails(files.list(&path("d"), 0).await, Invalid, "file.invalid");
    assert_fails(files.list(&path("d/b"), 1).await, Invalid, "file.not-dir");
}

pub(crate) async fn a_listing_of_too_many_is_refused(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir d; cd d; for n in {1..100001}; do : > $n; done").await;
    assert_fails(machine.fs().list(&path("d"), 1).await, Limit, "file.too-many");
}

pub(crate) async fn make_dir_makes_parents_and_accepts_only_a_folder(trial: &Trial) {
    let files = trial.machine().await.fs();
    for _ in 0..2 {
        files.make_dir(&path("a/b/c")).await.unwrap();
    }
    assert_eq!(files.stat(&path("a/b/c")).await.unwrap().mode, 0o755);
    assert!(listed(&*files, "a/b/c", 1).await.is_empty());

    files.write(&path("file"), "kept".into()).await.unwrap();
    assert_fails(files.make_dir(&path("file")).await, Conflict, "file.exists");
}

pub(crate) async fn rename_makes_parents_and_replaces_a_file(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("d/new"), "new".into()).await.unwrap();
    files.write(&path("d/old"), "old".into()).await.unwrap();
    files.rename(&path("d/new"), &path("d/old")).await.unwrap();
    files.rename(&path("d"), &path("x/y/z")).await.unwrap();
    assert_eq!(listed(&*files, "x", 9).await, ["y", "y/z", "y/z/old"]);
    assert_eq!(files.read(&path("x/y/z/old"), 9).await.unwrap(), b"new");
    assert!(!files.exists(&path("d")).await.unwrap());
}

pub(crate) async fn remove_takes_a_full_folder_only_when_told_to(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("d/sub/file"), "x".into()).await.unwrap();
    files.make_dir(&path("d/empty")).await.unwrap();
    assert_fails(files.remove(&path("d"), false).await, Conflict, "file.not-empty");
    files.remove(&path("d/empty"), false).await.unwrap();
    assert_eq!(listed(&*files, "d", 9).await, ["sub", "sub/file"]);
    files.remove(&path("d"), true).await.unwrap();
    assert!(!files.exists(&path("d")).await.unwrap());
}

pub(crate) async fn neither_the_root_nor_an_empty_path_can_be_removed(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("kept"), "x".into()).await.unwrap();
    assert_fails(SandboxPath::parse(""), Invalid, "path.invalid");
    // Not recursive, so that a provider which gets this wrong fails without doing harm.
    assert_fails(files.remove(&SandboxPath::root(), false).await, Invalid, "file.invalid");
    assert!(files.exists(&path("kept")).await.unwrap());
}

pub(crate) async fn contents_and_modes_follow_links(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("real/file"), "old".into()).await.unwrap();
    files.symlink(&path("links/absolute"), "/home/user/real").await.unwrap();
    files.symlink(&path("links/relative"), "../real/file").await.unwrap();

    files.write(&path("links/relative"), "new".into()).await.unwrap();
    files.chmod(&path("links/relative"), 0o600).await.unwrap();
    assert_eq!(files.read(&path("links/absolute/file"), 9).await.unwrap(), b"new");
    assert_eq!(files.stat(&path("real/file")).await.unwrap().mode, 0o600);
    assert_eq!(files.stat(&path("links/relative")).await.unwrap().kind, Symlink);
}

pub(crate) async fn links_are_replaced_moved_and_removed_themselves(trial: &Trial) {
    let (files, link) = (trial.machine().await.fs(), path("d/link"));
    files.write(&path("real/file"), "kept".into()).await.unwrap();
    files.write(&link, "a file".into()).await.unwrap();
    for target in ["../real", "-no such $thing", "../real"] {
        files.symlink(&link, target).await.unwrap();
        assert_eq!(files.stat(&link).await.unwrap().target.as_deref(), Some(target));
        assert!(files.exists(&link).await.unwrap());
    }
    files.rename(&link, &path("d/moved")).await.unwrap();
    files.remove(&path("d/moved"), true).await.unwrap();
    files.symlink(&link, "../real").await.unwrap();
    files.remove(&path("d"), true).await.unwrap();
    assert_eq!(listed(&*files, "real", 1).await, ["file"]);
}

pub(crate) async fn an_odd_name_or_time_does_not_hide_a_folder(trial: &Trial) {
    let machine = trial.machine().await;
    let files = machine.fs();
    // Few disks hold such a time, but memory does.
    let make = r"cd /dev/shm; mkdir name link time; touch {name,link,time}/plain name/$'\xff'
                 ln -s ../name/$'\xff' link/odd; touch -d @300000000000 time/odd";
    machine.sh(make).await;
    for (folder, odd) in [("name", "\u{fffd}"), ("link", "odd"), ("time", "odd")] {
        let folder = path("/dev/shm").join(folder).unwrap();
        let mut wanted = [odd, "plain"].map(|name| folder.join(name).unwrap());
        wanted.sort();
        let listed = files.list(&folder, 1).await.unwrap();
        assert_eq!(listed.into_iter().map(|entry| entry.path).collect::<Vec<_>>(), wanted);
    }
    assert_eq!(files.stat(&path("/dev/shm/link/odd")).await.unwrap().kind, Symlink);
    assert!(files.exists(&path("/dev/shm/time/odd")).await.unwrap());
    files.remove(&path("/dev/shm/time/odd"), true).await.unwrap();
}

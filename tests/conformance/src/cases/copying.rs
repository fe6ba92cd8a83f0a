//! Copying trees between a host folder and a sandbox.

use std::fs;

use sandplug_sandbox::{
    Copied, CopyOptions,
    FailureKind::{Invalid, Limit},
    HostFolder,
};
use tempfile::TempDir;

use crate::{
    machine::{assert_fails, noise, path},
    trial::Trial,
};

fn host_folder() -> (TempDir, HostFolder) {
    let dir = TempDir::new().unwrap();
    let folder = HostFolder::open(dir.path(), u64::MAX).unwrap();
    (dir, folder)
}

pub(crate) async fn a_tree_comes_back_with_its_modes_links_and_empty_folders(trial: &Trial) {
    const DESCRIBE: &str = r#"shopt -s globstar dotglob
        for p in **; do stat -c '%N %F %a' "$p"; [ ! -f "$p" ] || sha256sum "$p"; done"#;

    let machine = trial.machine().await;
    machine
        .sh("mkdir -p tree/{src/deep,empty} && cd tree && mkdir -m 700 private
             echo 'echo ran' > run; chmod 755 run; echo secret > private/key; chmod 400 private/key
             : > '.no thing é'; seq 400000 > src/deep/large; chmod 664 src/deep/large
             ln -s ../run src/up; ln -s src/deep down; ln -s nowhere dangling")
        .await;
    let ((_dir, folder), files, options) = (host_folder(), machine.fs(), CopyOptions::default());

    let out = folder.copy_from_sandbox(&*files, &path("tree"), "a/b", &options).await.unwrap();
    let back = folder.copy_to_sandbox("a/b", &*files, &path("x/back"), &options).await.unwrap();
    assert_eq!([out, back], [Copied { files: 7, bytes: 2_688_911 }; 2]);
    if cfg!(unix) {
        let original = machine.sh(&format!("cd tree; {DESCRIBE}")).await;
        assert_eq!(machine.sh(&format!("cd x/back; {DESCRIBE}")).await, original);
    }
}

pub(crate) async fn many_small_files_arrive_without_the_excluded_ones(trial: &Trial) {
    let (dir, folder) = host_folder();
    for name in ["src", "target"] {
        fs::create_dir(dir.path().join(name)).unwrap();
    }
    for n in 0..300 {
        fs::write(dir.path().join(format!("src/{n}")), n.to_string()).unwrap();
    }
    fs::write(dir.path().join("target/built"), "x").unwrap();
    let mut options = CopyOptions::default();
    options.exclude.push("target/".into());

    let files = trial.machine().await.fs();
    let copied = folder.copy_to_sandbox(".", &*files, &path("repo"), &options).await.unwrap();
    assert_eq!(copied, Copied { files: 300, bytes: 790 });
    assert_eq!(files.list(&path("repo"), 9).await.unwrap().len(), 301);
    assert_eq!(files.read(&path("repo/src/299"), 9).await.unwrap(), b"299");
}

pub(crate) async fn one_file_is_copied_under_a_new_name_within_the_limit(trial: &Trial) {
    let ((dir, folder), files) = (host_folder(), trial.machine().await.fs());
    let (content, options) = (noise(1000), CopyOptions::default());
    fs::write(dir.path().join("first"), &content).unwrap();
    folder.copy_to_sandbox("first", &*files, &path("second"), &options).await.unwrap();

    let folder = HostFolder::open(dir.path(), 999).unwrap();
    let refused = folder.copy_from_sandbox(&*files, &path("second"), "third", &options).await;
    assert_fails(refused, Limit, "folder.too-large");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);

    let folder = HostFolder::open(dir.path(), 1000).unwrap();
    folder.copy_from_sandbox(&*files, &path("second"), "third", &options).await.unwrap();
    assert_eq!(fs::read(dir.path().join("third")).unwrap(), content);
}

pub(crate) async fn setuid_bits_and_fifos_stay_behind(trial: &Trial) {
    let machine = trial.machine().await;
    machine.sh("mkdir tree; cd tree; mkfifo pipe; echo x > tool; chmod 6755 tool").await;
    let ((_dir, folder), options) = (host_folder(), CopyOptions::default());
    folder.copy_from_sandbox(&*machine.fs(), &path("tree"), ".", &options).await.unwrap();

    let entries = folder.list(".").await.unwrap();
    let seen: Vec<_> = entries.iter().map(|e| (e.path.as_str(), e.mode & 0o7000)).collect();
    assert_eq!(seen, [("/tool", 0)]);
}

pub(crate) async fn a_link_that_leads_out_stops_the_copy_before_it_writes(trial: &Trial) {
    let files = trial.machine().await.fs();
    files.write(&path("tree/a/file"), "x".into()).await.unwrap();
    files.symlink(&path("tree/a/top"), "..").await.unwrap();
    let ((dir, folder), options) = (host_folder(), CopyOptions::default());
    for target in ["/home/user/tree/a/file", "../sibling", "a/top/.."] {
        files.symlink(&path("tree/link"), target).await.unwrap();
        let refused = folder.copy_from_sandbox(&*files, &path("tree"), "out", &options).await;
        assert_fails(refused, Invalid, "folder.link-escapes");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    }
}

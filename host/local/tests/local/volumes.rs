//! Volumes as folders of the host, which no link or mount leads out of.

use std::{fs, time::Duration};

use sandplug_local::Local;
use sandplug_sandbox::{Mount, Provider, SandboxSpec};

use crate::fixture::{
    Machine, assert_code, entries, eventually, host_runs, local_at, path, public_folder, set_mode,
    spec,
};

async fn new_volume(local: &Local) -> String {
    local.volumes().unwrap().create("data").await.unwrap().id
}

fn mounting(at: &str) -> SandboxSpec {
    spec(|spec| spec.volumes = vec![Mount::new("data", path(at))])
}

#[tokio::test]
async fn a_volume_is_in_use_while_its_sandbox_rests_and_free_once_that_has_expired() {
    let home = public_folder();
    let local = local_at(home.path());
    let id = new_volume(&local).await;
    let machine = Machine::with(&local, &mounting("/data")).await;
    machine.sh("echo kept > /data/note; mkdir /data/closed; chmod 0 /data/closed").await;
    machine.stop().await;

    assert_code(local.volumes().unwrap().delete(&id).await, "volume.in-use");

    machine.resume().await;
    assert_eq!(machine.sh("cat /data/note").await, "kept\n");
    machine.set_lifetime(Duration::from_millis(1)).await.unwrap();
    eventually("it has expired", async || !host_runs(machine.id())).await;
    eventually("it is deleted", async || local.volumes().unwrap().delete(&id).await.is_ok()).await;
    assert_eq!(entries(home.path(), "local-volumes"), 0);
}

#[tokio::test]
async fn links_of_a_snapshot_place_a_volume_inside_the_sandbox_or_nowhere() {
    let (home, outside) = (public_folder(), public_folder());
    set_mode(outside.path(), 0o777);
    let local = local_at(home.path());
    new_volume(&local).await;
    let source = Machine::on(&local).await;
    let links = "ln -s /opt in; ln -s /proc p; ln -s /dev/pts d; ln -s / r; ln -s /proc/1/fd/4 m";
    source.sh(&format!("{links}; ln -s {} out; touch file", outside.path().display())).await;
    let snapshot = local.snapshots().unwrap().create(source.id(), "links", None).await.unwrap();
    let restoring = |at| {
        let mut spec = mounting(at);
        spec.snapshot = Some(snapshot.id.clone());
        spec
    };

    for at in ["p", "d", "r", "m", "m/x", "out", "out/x", "file", "/proc/sys", "/dev/shm"] {
        assert_code(local.create(&restoring(at)).await, "volume.mount");
    }

    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    assert_eq!(entries(home.path(), "local"), 2);
    Machine::with(&local, &restoring("in/x")).await.sh("grep -q ' /opt/x ' /proc/mounts").await;
}

#[tokio::test]
async fn links_in_a_volume_resolve_inside_it() {
    let home = public_folder();
    let local = local_at(home.path());
    let files = local.volumes().unwrap().files(&new_volume(&local).await).await.unwrap();
    let machine = Machine::with(&local, &mounting("/data")).await;
    machine.sh("cd /data; ln -s /etc/passwd absolute; ln -s ../up relative").await;

    assert_code(files.read(&path("/absolute"), 9999).await, "file.not-found");
    files.write(&path("/relative"), "x".into()).await.unwrap();

    assert_eq!(machine.sh("cat /data/up").await, "x");
    assert!(!home.path().join("state/local-volumes/up").exists());
}

#[tokio::test]
async fn files_move_into_a_volume_but_mount_points_stay() {
    let home = public_folder();
    let local = local_at(home.path());
    new_volume(&local).await;
    let machine = Machine::with(&local, &mounting("/data")).await;
    machine.sh("mkdir -p tree/inner empty; echo a > tree/inner/f; chmod 750 tree/inner/f").await;

    machine.fs().rename(&path("tree"), &path("/data/tree")).await.unwrap();
    for mount in ["/data", "/proc", "/dev", "/usr"].map(path) {
        assert_code(machine.fs().remove(&mount, false).await, "file.invalid");
        assert_code(machine.fs().rename(&mount, &path("/moved")).await, "file.invalid");
        assert_code(machine.fs().rename(&path("empty"), &mount).await, "file.invalid");
    }

    let check = "ls; cd /data/tree/inner; cat f; stat -c %a f; test -e /proc/1";
    assert_eq!(machine.sh(check).await, "empty\na\n750\n");
}

//! The separate users of an image. Without a range of ids there are none, and these do nothing.

use std::{fs, os::unix::fs::MetadataExt};

use sandplug_local::Local;
use sandplug_sandbox::{Command, ForkSpec, Home, Mount, Provider, feature::SEPARATE_USERS};
use sandplug_standin::images::Layer;

use crate::{
    fixture::{self, Machine, assert_code, entries, path},
    images::Rig,
};

/// With the template of an image that has its own users.
pub(crate) fn rig() -> Option<(Rig, String)> {
    let passwd = "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\ndb:x:70:71::/db:/bin/sh\n";
    let accounts = Layer::of_programs("setpriv sleep")
        .file("etc/passwd", 0o644, 0, passwd)
        .file("etc/group", 0o644, 0, "root:x:0:\ndb:x:71:\nstaff:x:50:db,user\n")
        .folder("db", 0o700, 70)
        .file("bin/rootid", 0o4755, 0, fs::read("/usr/bin/id").unwrap());
    let rig = Rig::new();
    let name = rig.push("1", &[accounts]);
    let has_range = rig.local.supports(SEPARATE_USERS);
    assert!(has_range || !(fixture::is_root() || std::env::var_os(fixture::HAS_RANGE).is_some()));
    has_range.then_some((rig, name))
}

#[tokio::test]
async fn each_user_has_its_own_ids_groups_and_rights() {
    let Some((rig, name)) = rig() else { return };
    let machine = rig.start(&name).await;

    let who = "echo $(id -un) $(id -u) $(id -G) $HOME > /dev/stdout";
    assert_eq!(machine.as_user("user", who).await, "user 1000 1000 50 /home/user\n");
    assert_eq!(machine.as_user("db", who).await, "db 70 71 50 /db\n");
    assert_eq!(machine.sh("rootid -u; ! ls /db && ! rm -f /etc/passwd").await, "0\n");

    let (db, root) = (machine.files(Some("db")).unwrap(), machine.files(Some("root")).unwrap());
    db.write(&path("/db/data"), "a".into()).await.unwrap();
    root.write(&path("/db/data"), "b".into()).await.unwrap();
    assert_eq!(machine.as_user("db", "stat -c '%u:%g %s' /db/data").await, "70:71 1\n");
    assert_code(machine.fs().read(&path("/db/data"), 9).await, "file.permission");
    assert_code(db.write(&path("/etc/passwd"), "x".into()).await, "file.permission");

    machine.as_root("umask 0; echo old > /shared").await;
    machine.fs().write(&path("/shared"), "new\n".into()).await.unwrap();
    assert_eq!(machine.sh("stat -c %U /shared; cat /shared").await, "root\nnew\n");
}

#[tokio::test]
async fn root_is_nobody_on_the_host_and_has_no_power_over_the_init() {
    let Some((rig, name)) = rig() else { return };
    let machine = rig.start(&name).await;

    machine.as_root("echo > /made").await;
    let upper = rig.home.path().join("state/local").join(machine.id()).join("root.upper");
    let owner = fs::metadata(upper.join("made")).unwrap().uid();
    assert!(![0, rustix::process::geteuid().as_raw()].contains(&owner));
    for script in ["cat /proc/1/environ", "ls /proc/1/root/", "echo 1 > /proc/sys/vm/drop_caches"] {
        machine.refuses(script).await;
    }
    let status = machine.as_root("kill -STOP 1; kill -KILL 1; cat /proc/self/status").await;
    assert!(
        status.contains("Seccomp:\t2") && status.contains("CapBnd:\t00000000800401fb"),
        "{status}"
    );
}

#[tokio::test]
async fn owners_survive_snapshots_and_forks_and_all_of_it_can_be_removed() {
    let Some((rig, name)) = rig() else { return };
    let machine = rig.start(&name).await;
    machine.as_user("db", "umask 77; mkdir -p /db/a/b/c; echo > /db/a/b/c/d").await;
    machine.as_root("mv /bin/rootid /root/; chown 65535:3 /tmp").await;
    let list = r"find /db /root /tmp /home -printf '%p %U:%G %m\n' | sort; stat -c %u /";
    let snapshots = rig.local.snapshots().unwrap();

    let snapshot = snapshots.create(machine.id(), "s", None).await.unwrap();
    let spec = fixture::spec(|spec| spec.snapshot = Some(snapshot.id.clone()));
    let restored = Machine::with(&rig.local, &spec).await;
    let fork = snapshots.fork(restored.id(), &ForkSpec::default()).await.unwrap().remove(0);
    let fork = Machine(fork.unwrap());
    fork.stop().await;
    fork.resume().await;

    assert_eq!(fork.as_root(list).await, machine.as_root(list).await);
    drop((machine, restored, fork));
    snapshots.delete(&snapshot.id).await.unwrap();
    rig.local.prune_images().await.unwrap();
    assert_eq!(["local", "local-snapshots"].map(|it| entries(rig.home.path(), it)), [0, 0]);
}

#[tokio::test]
async fn a_volume_is_shared_with_base_and_goes_with_all_of_its_users_files() {
    let Some((rig, name)) = rig() else { return };
    let volume = rig.local.volumes().unwrap().create("v").await.unwrap();
    let spec = fixture::spec(|spec| spec.volumes = vec![Mount::new("v", path("/v"))]);
    let on_base = Machine::with(&rig.local, &spec).await;
    let on_image = Machine::with(&rig.local, &spec.clone().template(name)).await;

    on_base.sh("echo a > /v/file").await;
    on_image.sh("echo b >> /v/file").await;
    assert_eq!(on_base.sh("cat /v/file").await, "a\nb\n");

    on_image.as_root("umask 77; mkdir -p /v/a/b; chown 0:0 /v").await;
    drop((on_base, on_image));
    rig.local.volumes().unwrap().delete(&volume.id).await.unwrap();
    assert_eq!(entries(rig.home.path(), "local-volumes"), 0);
}

#[tokio::test]
async fn the_cap_on_processes_and_a_kill_hold_for_all_users_together() {
    let Some((mut rig, name)) = rig() else { return };
    rig.local = Local::builder().home(Home::at(&rig.home)).max_processes(20).build().unwrap();
    let machine = rig.start(&name).await;

    let crowd = "i=0; while [ $i -lt 40 ]; do i=$((i + 1)); setpriv --reuid $i sleep 600 & done";
    let process =
        machine.processes().unwrap().spawn(&Command::shell(crowd).user("root")).await.unwrap();
    assert!(!process.wait().await.unwrap().success());

    machine.processes().unwrap().kill(process.id()).await.unwrap();
    let is_idle = async || machine.processes().unwrap().is_idle().await.unwrap();
    fixture::eventually("all have ended", is_idle).await;
}

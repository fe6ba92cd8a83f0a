//! A sandbox's later snapshots, which store only what has changed.

use std::{path::Path, process::Command, time::Duration};

use sandplug_local::Local;
use sandplug_sandbox::{Labels, Provider};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use crate::{
    fixture::{Machine, entries, local_at, public_folder},
    restoring::walk,
    snapshots::{DESCRIBE, LAYERS, restore, save},
    users,
};

const LARGE: &str = "mkdir large; head -c 4M /dev/urandom > large/file";

/// A file that changed in the last 20 ms is copied again, which would hide a missed change.
async fn settle_and_save(local: &Local, machine: &Machine, name: &str) -> String {
    tokio::time::sleep(Duration::from_millis(30)).await;
    save(local, machine, name).await
}

async fn delete(local: &Local, id: &str) {
    local.snapshots().unwrap().delete(id).await.unwrap();
}

/// What all snapshots take on the disk, where the file system lets them be incremental.
fn stored_mib(home: &Path) -> Option<u64> {
    let script = "stat -f -c %T . | grep -qxE 'ext2/ext3|xfs|btrfs' && du -sk . | cut -f1";
    let mut du = Command::new("sh");
    let output = du.args(["-c", script]).current_dir(home.join("state").join(LAYERS)).output();
    let kib = String::from_utf8(output.unwrap().stdout).unwrap().trim().parse::<u64>();
    kib.inspect_err(|_| eprintln!("SKIPPED: sizes need ext4, XFS or Btrfs")).ok().map(|it| it >> 10)
}

fn assert_stores_at_most(home: &Path, mib: u64) {
    let stored = stored_mib(home);
    assert!(stored.is_none_or(|it| it <= mib), "{stored:?} MiB");
}

#[tokio::test]
async fn each_of_many_snapshots_restores_its_own_moment() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh(&format!("cd /srv; {LARGE}")).await;
    let mut saved = Vec::new();
    for round in 0..12 {
        walk(&source, 500 + round, 25, false).await;
        let id = settle_and_save(&local, &source, &format!("round-{round}")).await;
        saved.push((id, walk(&source, 0, 0, false).await));
    }
    assert_stores_at_most(home.path(), 7);

    // Oldest first, so that each is restored after those that it builds on are deleted.
    for (id, expected) in saved {
        assert_eq!(walk(&restore(&local, &id).await, 0, 0, false).await, expected);
        delete(&local, &id).await;
    }
    assert_eq!(entries(home.path(), LAYERS), 0);
}

#[tokio::test]
async fn changes_that_leave_sizes_and_times_alone_are_found() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    let tree = "mkdir -p a/in b/in links; echo 1 > a/in/f; echo 2 > b/in/f; echo 3 > one
        ln one links/two; echo 4 > same; touch -d @5 same a/in/f b/in/f";
    source.sh(&format!("set -e; {LARGE}; {tree}")).await;
    settle_and_save(&local, &source, "first").await;
    let changes = [
        "echo 5 > same; touch -d @5 same",
        "mv a swap; mv b a; mv swap b",
        "mv links moved",
        "chmod 600 one",
        "rm -r a; echo file > a",
        "rm a; mkdir -p a/in",
        "rm -r b",
        "mkdir b",
        "rm -r /etc/profile.d; mkdir /etc/profile.d; echo new > /etc/profile.d/mine",
        "echo other > /etc/profile.d/other",
        "rm /etc/hostname",
        "echo back > /etc/hostname",
        "true",
    ];
    let describe = format!("{DESCRIBE}; grep -rs . a b same /etc/profile.d /etc/hostname | sort");

    for (number, change) in changes.iter().enumerate() {
        source.sh(&format!("set -e; {change}")).await;
        let id = settle_and_save(&local, &source, &format!("after-{number}")).await;

        let copy = restore(&local, &id).await;
        assert_eq!(copy.sh(&describe).await, source.sh(&describe).await, "after {change}");
    }
    assert_stores_at_most(home.path(), 5);
}

#[tokio::test]
async fn a_write_through_a_mapping_is_found() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    let writer = "import mmap
with open('data', 'r+b') as file: mapped = mmap.mmap(file.fileno(), 0)
while True:
    mapped[:1] = open('next', 'rb').read(1)
    open('done', 'wb').close()";
    source.sh(&format!("{LARGE}; echo 0 > data; mkfifo next done")).await;
    source.sh(&format!("python3 -IB -c \"{writer}\" > /dev/null 2>&1 &")).await;

    for digit in 1..4 {
        source.sh(&format!("printf {digit} > next; cat done")).await;
        let id = settle_and_save(&local, &source, &format!("digit-{digit}")).await;
        assert_eq!(restore(&local, &id).await.sh("cat data").await, format!("{digit}\n"));
    }
    assert_stores_at_most(home.path(), 4);
}

#[tokio::test]
async fn deleted_snapshots_do_not_pile_up_under_a_later_one() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh(LARGE).await;
    let mut last = settle_and_save(&local, &source, "first").await;
    for round in 0..40 {
        let size = if round < 5 { "3M" } else { "1" };
        source.sh(&format!("head -c {size} /dev/urandom > changing; echo {round} > round")).await;
        let next = settle_and_save(&local, &source, &format!("round-{round}")).await;
        delete(&local, &std::mem::replace(&mut last, next)).await;
        assert_stores_at_most(home.path(), 14);
    }
    assert_eq!(
        restore(&local, &last).await.sh("cat round; wc -c < large/*").await,
        "39\n4194304\n"
    );

    delete(&local, &last).await;
    assert_eq!(entries(home.path(), LAYERS), 0);
    let after = settle_and_save(&local, &source, "after").await;
    assert_eq!(restore(&local, &after).await.sh("cat round").await, "39\n");
}

#[tokio::test]
async fn a_copy_of_the_home_without_its_hard_links_keeps_what_a_snapshot_builds_on() {
    let (home, copy) = (public_folder(), public_folder());
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh(LARGE).await;
    let first = settle_and_save(&local, &source, "first").await;
    let second = settle_and_save(&local, &source, "second").await;
    delete(&local, &first).await;

    let mut cp = Command::new("cp");
    cp.args(["-a", "--no-preserve=links", "--parents", &format!("state/{LAYERS}")])
        .arg(copy.path());
    assert!(cp.current_dir(&home).status().unwrap().success());
    let local = local_at(copy.path());
    local.list(&Labels::new()).await.unwrap();

    assert_eq!(restore(&local, &second).await.sh("wc -c < large/file").await, "4194304\n");
    delete(&local, &second).await;
    assert_eq!(entries(copy.path(), LAYERS), 0);
}

#[tokio::test]
async fn separate_users_files_are_stored_once_and_keep_their_owners() {
    let Some((rig, name)) = users::rig() else { return };
    let source = rig.start(&name).await;
    source.as_root("cat /bin/sh > /one; for _ in 1 2 3 4 5 6; do cat /one /one > /two; cat /two > /one; done").await;
    source.as_user("db", "cat /bin/sh > /db/first").await;
    settle_and_save(&rig.local, &source, "first").await;
    let before = stored_mib(rig.home.path());

    source.as_user("db", "echo second > /db/second").await;
    let id = settle_and_save(&rig.local, &source, "second").await;

    assert_stores_at_most(rig.home.path(), before.unwrap_or_default() + 1);
    let owners = restore(&rig.local, &id).await.as_root("stat -c %u /one /db/*").await;
    assert_eq!(owners, "0\n70\n70\n");
}

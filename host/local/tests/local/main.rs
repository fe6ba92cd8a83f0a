//! The local provider, through its public API. As root, everything also runs as an ordinary user.

#![cfg(local_sandboxes)]
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod caps;
mod files;
mod fixture;
mod images;
mod incremental;
mod isolation;
mod lifetime;
mod network;
mod on_image;
mod processes;
mod resting;
mod restoring;
mod seccomp;
mod settings;
mod snapshots;
mod users;
mod volumes;

use std::{
    env, fs,
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use sandplug_test_guests::machine_has;

const NOBODY: u32 = 65534;

sandplug_conformance::suite!(on_image::ForSuite(fixture::builder().build().unwrap()));

#[test]
fn everything_passes_as_an_ordinary_user_too() {
    if !fixture::is_root() {
        return;
    }
    let home = fixture::public_folder();
    chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    let mut tests = fixture::this_binary();
    tests.uid(NOBODY).gid(NOBODY).current_dir("/").env(fixture::HOME_VARIABLE, home.path());
    tests.env("HOME", home.path()).env("TMPDIR", home.path());
    fixture::assert_passes(&mut tests, "test isolation::");
}

#[test]
fn images_work_for_an_ordinary_user_with_a_range_of_ids() {
    if !fixture::is_root() || !machine_has("command -v newuidmap && test -e /etc/subuid") {
        return;
    }
    let home = fixture::public_folder();
    chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    fs::write(
        home.path().join("ids"),
        "other:100000:65536

nobody:2000000000:65536
",
    )
    .unwrap();
    fs::copy(env::current_exe().unwrap(), home.path().join("tests")).unwrap();
    // In a mount namespace, so that the machine's own ranges stay as they are.
    let script = "mount --bind ids /etc/subuid && mount --bind ids /etc/subgid &&
        exec setpriv --reuid 65534 --regid 65534 --clear-groups ./tests images:: users::";
    let mut tests = Command::new("unshare");
    tests.args(["--mount", "sh", "-c", script]).current_dir(&home).env(fixture::HAS_RANGE, "1");
    tests.env(fixture::HOME_VARIABLE, home.path()).env("TMPDIR", home.path());
    fixture::assert_passes(&mut tests, "test users::");
}

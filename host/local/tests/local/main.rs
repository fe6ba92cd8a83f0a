//! The local provider, through its public API. As root, everything also runs as an ordinary user.

#![cfg(local_sandboxes)]
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod files;
mod fixture;
mod isolation;
mod lifetime;
mod network;
mod processes;
mod resting;
mod restoring;
mod seccomp;
mod settings;
mod snapshots;
mod volumes;

use std::os::unix::{fs::chown, process::CommandExt};

sandplug_conformance::suite!(fixture::builder().build().unwrap());

#[test]
fn everything_passes_as_an_ordinary_user_too() {
    const NOBODY: u32 = 65534;
    if !fixture::is_root() {
        return;
    }
    let home = fixture::public_folder();
    chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    let mut tests = fixture::this_binary();
    tests.uid(NOBODY).gid(NOBODY).current_dir("/").env(fixture::HOME_VARIABLE, home.path());
    let output = tests.env("HOME", home.path()).env("TMPDIR", home.path()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(report.contains("test isolation::"), "{report}");
}

//! The host's file calls, against a sandbox that sets traps for them.

use std::{fs, os::unix::fs::MetadataExt};

use sandplug_sandbox::{Command, NewFile};

use crate::fixture::{self, Machine, SECRET, path, public_folder, set_mode};

#[tokio::test]
async fn links_resolve_inside_the_sandbox() {
    let home = public_folder();
    let machine = Machine::on(&fixture::local_at(home.path())).await;
    let outside = home.path().join("state/local").join(machine.id()).join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("x"), SECRET).unwrap();
    set_mode(&outside.join("x"), 0o666);
    let (files, link) = (machine.fs(), path("/l"));

    let absolute = format!("{}/x", outside.display());
    for target in ["../outside/x", &absolute, &format!("../../../..{absolute}")] {
        files.symlink(&link, target).await.unwrap();
        assert_eq!(files.read(&link, 99).await.unwrap_err().code(), "file.not-found");
        assert_eq!(files.chmod(&link, 0).await.unwrap_err().code(), "file.not-found");
        assert_eq!(files.write(&link, "new".into()).await.unwrap_err().code(), "file.not-found");
    }
    machine.sh("mkdir /outside; ln -sf ../outside/x /l").await;
    files.write(&link, "new".into()).await.unwrap();

    assert_eq!(machine.sh("cat /outside/x").await, "new");
    assert_eq!(fs::read_to_string(outside.join("x")).unwrap(), SECRET);
}

#[tokio::test]
async fn a_raced_link_never_reaches_the_host() {
    let host = public_folder();
    fs::write(host.path().join("x"), SECRET).unwrap();
    set_mode(host.path(), 0o777);
    set_mode(&host.path().join("x"), 0o666);
    let machine = Machine::new().await;
    let race = format!(
        "mkdir real; echo inside >real/x; ln -s {} link; echo ready; \
         while :; do for name in real link; do mv -T $name d; mv -T d $name; done; done 2>&-",
        host.path().display()
    );
    let racer = machine.processes().unwrap().spawn(&Command::shell(race)).await.unwrap();
    racer.readable().await;

    let (files, target) = (machine.fs(), path("d/x"));
    let (mut found, mut missed) = (0, 0);
    while found < 100 || missed < 100 {
        match files.read(&target, 99).await {
            Ok(content) => {
                assert_eq!(content, b"inside\n");
                found += 1;
            }
            Err(_) => missed += 1,
        }
        let _ = files.chmod(&target, 0o600).await;
    }
    assert_eq!(fs::metadata(host.path().join("x")).unwrap().mode() & 0o777, 0o666);
}

#[tokio::test]
async fn special_files_are_refused_without_waiting() {
    let machine = Machine::new().await;
    machine.sh("mkfifo fifo; ln -s /proc/1/comm name; ln -s /proc/1/root/etc magic").await;
    let files = machine.fs();
    for special in ["fifo", "/dev/zero", "/dev/ptmx"].map(path) {
        assert_eq!(files.read(&special, 9).await.unwrap_err().code(), "file.invalid");
        assert_eq!(files.write(&special, "x".into()).await.unwrap_err().code(), "file.invalid");
    }
    for in_proc in ["/proc/1/comm", "/proc/1/environ", "name", "magic/hosts"].map(path) {
        assert!(files.read(&in_proc, 99).await.is_err(), "{in_proc}");
        assert!(files.write(&in_proc, "x".into()).await.is_err(), "{in_proc}");
    }
    assert_eq!(files.list(&path("/proc"), 1).await.unwrap_err().code(), "file.permission");
    let everything = files.list(&path("/"), 2).await.unwrap();
    assert!(everything.iter().any(|entry| entry.path == path("/etc/passwd")));
    assert!(!everything.iter().any(|entry| entry.path.as_str().starts_with("/proc/")));
}

#[tokio::test]
async fn what_the_host_creates_belongs_to_the_sandbox() {
    let machine = Machine::new().await;
    let files = machine.files(Some("root")).unwrap();
    let setuid = NewFile::new(path("new/program"), "x").mode(0o4755);
    assert!(files.write_many(vec![setuid]).await.iter().all(Result::is_ok));
    files.symlink(&path("new/link"), "program").await.unwrap();

    let owners = machine.sh("stat -c '%U:%G %a' new new/program new/link").await;
    assert_eq!(owners, "user:user 755\nuser:user 4755\nuser:user 777\n");
}

#[tokio::test]
async fn removing_a_tree_follows_no_link_and_minds_no_mode() {
    let machine = Machine::new().await;
    machine.sh("mkdir -p kept t/a/b; touch kept/x t/a/b/y; ln -s ~/kept t/a/l; chmod 0 t/a").await;
    machine.fs().remove(&path("t"), true).await.unwrap();
    assert_eq!(machine.sh("find . -mindepth 1").await, "./kept\n./kept/x\n");
}

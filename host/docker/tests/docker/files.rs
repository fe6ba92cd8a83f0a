//! What the conformance suite leaves to each provider's file calls.

use futures::{StreamExt, TryStreamExt, channel::mpsc};
use sandplug_init::{
    codec::encode,
    files::{Answer, Event},
};
use sandplug_sandbox::{Bytes, ChangeKind, Command, Mount, NewFile, Provider, SandboxSpec, Stdin};

use crate::fixture::{Machine, assert_code, eventually, path, stdout};

/// Ends the processes of file calls, as a careless command might.
const KILL_CALLS: &str = "pkill -KILL -f '^/proc/self/exe files$'";

async fn until_idle(machine: &Machine) {
    let is_idle = async || machine.processes().unwrap().is_idle().await.unwrap();
    eventually("the file calls have ended", is_idle).await;
}

#[tokio::test]
async fn special_files_and_proc_are_refused_without_waiting() {
    let Some(machine) = Machine::new().await else { return };
    machine.sh("mkfifo fifo; ln -s /proc/self/comm name").await;
    let files = machine.fs();
    for special in ["fifo", "/dev/zero", "/dev/ptmx", "/dev/stdout"].map(path) {
        assert_code(files.read(&special, 9).await, "file.invalid");
        assert!(files.write(&special, "x".into()).await.is_err(), "{special}");
    }
    for in_proc in ["/proc/1/comm", "/proc/self/root/etc/passwd", "name"].map(path) {
        assert_code(files.read(&in_proc, 9999).await, "file.permission");
        assert_code(files.write(&in_proc, "x".into()).await, "file.permission");
    }
    assert_code(files.list(&path("/proc"), 1).await, "file.permission");
    let everything = files.list(&path("/"), 2).await.unwrap();
    assert!(everything.iter().any(|entry| entry.path == path("/etc/passwd")));
    assert!(!everything.iter().any(|entry| entry.path.as_str().starts_with("/proc/")));
}

#[tokio::test]
async fn a_write_keeps_the_owner_whoever_makes_it() {
    let Some(machine) = Machine::new().await else { return };
    machine.sh("echo old > users; chmod 4750 users").await;
    machine.as_root("echo old | tee roots closed; chmod 666 roots").await;

    machine.files(Some("root")).unwrap().write(&path("users"), "a".into()).await.unwrap();
    machine.fs().write(&path("roots"), "b".into()).await.unwrap();
    assert_code(machine.fs().write(&path("closed"), "c".into()).await, "file.permission");

    let seen = machine
        .sh("cat users roots closed; stat -c '%U %a' users roots; ls -A | grep -c draft || :");
    assert_eq!(seen.await, "abold\nuser 4750\nroot 666\n0\n");
}

#[tokio::test]
async fn a_file_that_the_engine_mounts_is_written_in_place() {
    let Some(machine) = Machine::new().await else { return };
    let (files, name) = (machine.files(Some("root")).unwrap(), path("/etc/hostname"));
    files.write(&name, "other\n".into()).await.unwrap();
    assert_eq!(machine.sh("cat /etc/hostname").await, "other\n");
}

#[tokio::test]
async fn a_write_that_is_given_up_or_killed_leaves_the_old_file_and_nothing_else() {
    let Some(machine) = Machine::new().await else { return };
    let (files, file) = (machine.fs(), path("d/f"));
    files.write(&file, "old".into()).await.unwrap();
    for is_killed in [false, true] {
        let (mut source, content) = mpsc::channel(0);
        let mut writing = files.write_stream(&file, content.boxed());
        // More than any buffer on the way holds, so the draft has begun.
        let feeding = async {
            for _ in 0..4 {
                futures::SinkExt::send(&mut source, Ok(Bytes::from(vec![1; 1 << 20])))
                    .await
                    .unwrap();
            }
        };
        tokio::select! {
            outcome = &mut writing => panic!("it ended early: {outcome:?}"),
            () = feeding => {}
        }
        if is_killed {
            machine.sh(KILL_CALLS).await;
            assert_code(writing.await, "docker.files");
        } else {
            drop(writing);
            until_idle(&machine).await;
            assert_eq!(machine.sh("ls -A d").await, "f\n");
        }
        assert_eq!(files.read(&file, 9).await.unwrap(), b"old");
    }
}

#[tokio::test]
async fn a_full_disk_leaves_the_old_content() {
    let Some(machine) = Machine::new().await else { return };
    // The one small file system that every engine gives.
    let (files, file) = (machine.files(Some("root")).unwrap(), path("/dev/d/f"));
    files.write(&file, "old".into()).await.unwrap();
    let size = machine.sh("df -B1 --output=size /dev | tail -1").await;
    let size: usize = size.trim().parse().unwrap();
    assert!(size <= 64 << 20, "{size}");

    assert_code(files.write(&file, vec![1; size + 1].into()).await, "file.disk-full");
    assert_eq!(machine.sh("cd /dev/d; ls -A; cat f").await, "f\nold");
}

#[tokio::test]
async fn dropping_a_read_or_a_watch_ends_its_process() {
    let Some(machine) = Machine::new().await else { return };
    machine.sh("truncate -s 10G large").await;
    let reading = machine.fs().read_stream(&path("large")).await.unwrap();
    let watching = machine.fs().watch(&path("."), true).await.unwrap();
    assert!(machine.processes().unwrap().list().await.unwrap().is_empty());
    assert!(!machine.processes().unwrap().is_idle().await.unwrap());

    drop((reading, watching));
    until_idle(&machine).await;
}

#[tokio::test]
async fn a_read_that_is_killed_does_not_pass_for_whole() {
    let Some(machine) = Machine::new().await else { return };
    machine.sh("truncate -s 10G large").await;
    let reading = machine.fs().read_stream(&path("large")).await.unwrap();
    machine.sh(KILL_CALLS).await;
    assert_code(reading.try_for_each(async |_| Ok(())).await, "docker.files");
}

#[tokio::test]
async fn a_pause_ends_a_watch_and_its_process() {
    let Some(machine) = Machine::new().await else { return };
    let mut changes = machine.fs().watch(&path("."), false).await.unwrap();
    machine.lifecycle().unwrap().pause().await.unwrap();
    assert_code(changes.try_next().await, "sandbox.not-running");

    machine.lifecycle().unwrap().resume(SandboxSpec::default().lifetime).await.unwrap();
    until_idle(&machine).await;
}

#[tokio::test]
async fn a_watch_as_root_sees_a_write_and_no_draft() {
    let Some(machine) = Machine::new().await else { return };
    let files = machine.files(Some("root")).unwrap();
    files.write(&path("/root/w/f"), "old".into()).await.unwrap();
    assert_code(machine.fs().watch(&path("/root/w"), false).await, "file.permission");
    let changes = files.watch(&path("/root/w"), false).await.unwrap();

    files.write(&path("/root/w/f"), "new".into()).await.unwrap();
    files.make_dir(&path("/root/w/last")).await.unwrap();

    let seen = changes.map(Result::unwrap).take_while(|it| std::future::ready(it.path != "last"));
    let seen: Vec<_> = seen.collect().await;
    assert!(seen.iter().all(|change| change.path == "f"), "{seen:?}");
    assert!(seen.iter().any(|change| change.kind == ChangeKind::Written), "{seen:?}");
}

#[tokio::test]
async fn many_files_share_one_bound_and_keep_their_order() {
    let Some(machine) = Machine::new().await else { return };
    let mut paths: Vec<_> = (0..2500).map(|number| path(&format!("d/{number}"))).collect();
    let batch = paths.iter().map(|path| NewFile::new(path.clone(), format!("{:4}", path.name())));
    assert!(machine.fs().write_many(batch.collect()).await.iter().all(Result::is_ok));
    paths.insert(7, path("nope"));

    let mut results = machine.fs().read_many(&paths, 4 * 2499).await;

    assert_code(results.remove(7), "file.not-found");
    assert_code(results.pop().unwrap(), "file.too-large");
    assert_eq!(results.len(), 2499);
    for (number, content) in results.into_iter().enumerate() {
        assert_eq!(content.unwrap(), format!("{:4}", number.to_string()).as_bytes());
    }
}

#[tokio::test]
async fn text_is_found_across_the_edge_of_a_chunk() {
    let Some(machine) = Machine::new().await else { return };
    let content = "\n".repeat((256 << 10) - 3) + "needle";
    machine.fs().write(&path("d/f"), content.into()).await.unwrap();
    let found = machine.fs().find_text(&path("d"), "needle", 9).await.unwrap();
    assert_eq!(found.iter().map(|it| it.line).collect::<Vec<_>>(), [(256 << 10) - 2]);
}

#[tokio::test]
async fn removing_a_tree_follows_no_link_and_minds_no_mode_or_depth() {
    let Some(machine) = Machine::new().await else { return };
    machine
        .sh("mkdir -p d/kept d/t/a/b; cd d; touch kept/x; ln -s ~/d/kept t/a/l; chmod 0 t/a")
        .await;
    let deepen = "import os\nfor _ in range(500): os.mkdir('d' * 20); os.chdir('d' * 20)";
    let made = machine.run(Command::new(["python3", "-c", deepen]).cwd(path("d/t"))).await;
    assert!(made.status.success());

    machine.fs().remove(&path("d/t"), true).await.unwrap();
    assert_eq!(machine.sh("find d").await, "d\nd/kept\nd/kept/x\n");
}

#[tokio::test]
async fn a_tree_moves_across_a_volumes_edge_and_the_volume_stays() {
    let Some(first) = Machine::new().await else { return };
    let (volumes, mount) = (first.docker.volumes().unwrap(), path("outer/a volume"));
    let volume = volumes.create("data").await.unwrap();
    let mut spec = SandboxSpec::default();
    spec.volumes = vec![Mount::new("data", mount.clone())];
    let sandbox = first.docker.create(&spec).await.unwrap();
    let make = "mkdir -p t/closed; echo x > t/closed/f; ln -s closed/f t/link; chmod 640 t/closed/f
        touch -d @1000000000 t/closed/f; chmod 555 t/closed";
    stdout(&*sandbox, Command::shell(make)).await;
    let files = sandbox.files(Some("root")).unwrap();

    files.rename(&path("t"), &path("outer/a volume/t")).await.unwrap();
    assert_code(files.rename(&mount, &path("/dev/shm/away")).await, "file.invalid");
    assert_code(files.remove(&mount, true).await, "file.invalid");
    assert_code(files.remove(&path("outer"), true).await, "file.invalid");
    sandbox.files(None).unwrap().rename(&path("outer/a volume/t"), &path("back")).await.unwrap();

    let look =
        "ls -A outer/a*; cd back; cat link; stat -c '%U %a' closed closed/f; stat -Lc %Y link";
    assert_eq!(
        stdout(&*sandbox, Command::shell(look)).await,
        "x\nuser 555\nuser 640\n1000000000\n"
    );
    sandbox.destroy().await.unwrap();
    volumes.delete(&volume.id).await.unwrap();
}

#[tokio::test]
async fn a_folder_of_the_image_can_be_renamed() {
    let Some(machine) = Machine::new().await else { return };
    let before = machine.sh("cd /etc/apt; find . | sort").await;
    machine.files(Some("root")).unwrap().rename(&path("/etc/apt"), &path("/etc/b")).await.unwrap();
    assert_eq!(machine.sh("test ! -e /etc/apt && cd /etc/b && find . | sort").await, before);
}

#[tokio::test]
async fn answers_that_a_command_forges_are_refused() {
    let Some(machine) = Machine::new().await else { return };
    let change = |path: &str| encode(&Answer::Changed { path: path.into(), event: Event::Created });
    for forged in [change("../outside"), change("/etc"), change(""), vec![0xff; 64]] {
        let mut changes = machine.fs().watch(&path("."), false).await.unwrap();
        let script = "cat > /proc/$(pgrep -f '^/proc/self/exe files$')/fd/1";
        stdout(&*machine, Command::shell(script).stdin(Stdin::Bytes(forged.into()))).await;
        assert_code(changes.try_next().await, "docker.files");
        until_idle(&machine).await;
    }
}

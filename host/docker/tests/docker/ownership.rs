//! Sandboxes outlive their creators, leave nothing when they end, and touch nothing of others.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::Duration,
};

use sandplug_docker::Docker;
use sandplug_sandbox::{Command, ForkSpec, Home, Labels, Mount, Provider, SandboxSpec};
use sandplug_standin::engine::Engine;

use crate::fixture::{assert_code, builder_at, eventually, path, role, stdout};

/// Creates a sandbox with a command in it, prints its id, and waits to be killed.
#[tokio::test]
async fn creator() {
    let Some(home) = env::var_os("CREATE_IN") else { return };
    let docker = Docker::builder().home(Home::at(home)).build().unwrap();
    let sandbox = docker.create(&SandboxSpec::default()).await.unwrap();
    let process =
        sandbox.processes().unwrap().spawn(&Command::new(["sleep", "900"])).await.unwrap();
    sandbox.set_lifetime(Duration::from_secs(3)).await.unwrap();
    eprintln!("{}", sandbox.id());
    process.wait().await.unwrap();
}

#[tokio::test]
async fn a_sandbox_expires_after_its_host_is_killed() {
    let Some(engine) = Engine::shared() else { return };
    let home = tempfile::tempdir().unwrap();
    let mut creator = role("ownership::creator");
    creator.envs(engine.env()).env("CREATE_IN", home.path());
    let mut creator = creator.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let id = BufReader::new(creator.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    creator.kill().and_then(|()| creator.wait()).unwrap();
    assert_eq!(id.len(), 16, "{id}");

    eventually("it has exited", async || !engine.docker(["ps"]).contains(&id)).await;
    let docker = builder_at(engine, home.path()).build().unwrap();
    assert!(docker.list(&Labels::new()).await.unwrap().is_empty());
    assert!(!engine.containers().contains(&format!("sandplug-{id}")));
    assert_eq!(records(home.path()), 0);
}

#[tokio::test]
async fn the_drafts_and_locks_of_a_killed_host_are_removed_and_not_those_of_a_live_one() {
    let Some(engine) = Engine::shared() else { return };
    let home = tempfile::tempdir().unwrap();
    let docker = builder_at(engine, home.path()).build().unwrap();
    let (sandboxes, names) = ("state/docker/sandboxes", "state/docker/snapshot-names");
    let leave = |folder: &str, name: &str| {
        fs::create_dir_all(home.path().join(folder)).unwrap();
        File::create(home.path().join(folder).join(name)).unwrap()
    };
    leave(names, "killed.lock");
    leave(sandboxes, "killed.lock");
    leave(sandboxes, "killed.draft-aB3dE9");
    leave(sandboxes, "live.draft-aB3dE9");
    let live = leave(sandboxes, "live.lock");
    live.lock().unwrap();

    docker.list(&Labels::new()).await.unwrap();
    assert_eq!(records(home.path()), 2);
    assert!(home.path().join(sandboxes).join("live.draft-aB3dE9").exists());

    live.unlock().unwrap();
    docker.list(&Labels::new()).await.unwrap();
    assert_eq!(records(home.path()), 0);
}

fn records(home: &Path) -> usize {
    let folders = home.join("state/docker").read_dir().unwrap();
    folders.map(|folder| folder.unwrap().path().read_dir().unwrap().count()).sum()
}

#[tokio::test]
async fn only_what_is_ours_is_removed_and_all_of_that() {
    let Some(engine) = Engine::start() else { return };
    // The user's own, with names and labels like ours.
    let stranger = "0123456789abcdef";
    let (name, label) = (format!("sandplug-{stranger}"), "--label=sandplug.home=x");
    engine.docker(["create", "--network=none", label, "--name", &name, engine.image(), "true"]);
    engine.docker(["volume", "create", label, &name]);
    let held = || (engine.containers(), engine.volumes(), engine.images());
    let (before, home) = (held(), tempfile::tempdir().unwrap());
    let docker = builder_at(&engine, home.path()).build().unwrap();
    let (snapshots, volumes) = (docker.snapshots().unwrap(), docker.volumes().unwrap());
    assert_code(docker.open(stranger).await, "sandbox.not-found");
    volumes.delete(stranger).await.unwrap();

    let volume = volumes.create("data").await.unwrap();
    let mut spec = SandboxSpec::default();
    spec.volumes = vec![Mount::new("data", path("/data"))];
    let first = docker.create(&spec).await.unwrap();
    stdout(&*first, Command::shell("echo kept > note")).await;
    let snapshot = snapshots.create(first.id(), "saved", None).await.unwrap();
    spec.snapshot = Some(snapshot.id.clone());
    let second = docker.create(&spec).await.unwrap();
    let fork = snapshots.fork(second.id(), &ForkSpec::default()).await.unwrap().remove(0).unwrap();
    snapshots.delete(&snapshot.id).await.unwrap();
    for sandbox in [first, second, fork] {
        assert_eq!(stdout(&*sandbox, Command::new(["cat", "note"])).await, "kept\n");
        sandbox.destroy().await.unwrap();
    }
    // Given up at several points on its way.
    spec.snapshot = None;
    for millis in [10, 40, 100, 200] {
        if let Ok(created) =
            tokio::time::timeout(Duration::from_millis(millis), docker.create(&spec)).await
        {
            created.unwrap().destroy().await.unwrap();
        }
    }
    eventually("the volume is free", async || volumes.delete(&volume.id).await.is_ok()).await;

    eventually("no record is left", async || records(home.path()) == 0).await;
    assert_eq!(held(), before);
}

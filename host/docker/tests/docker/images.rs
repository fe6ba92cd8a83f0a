//! Pulling images, and making sandboxes of whatever they hold.

use std::sync::Mutex;

use sandplug_sandbox::{Command, ForkSpec, Mount, Provider, SandboxSpec};
use sandplug_standin::{
    engine::Engine,
    images::{Image, Layer},
};

use crate::fixture::{self, Machine, assert_code, path, stdout};

#[tokio::test]
async fn a_missing_image_is_pulled_once_with_progress_and_gets_our_user() {
    let Some(engine) = Engine::shared() else { return };
    let (registry, docker) = (engine.registry(), fixture::builder().unwrap().build().unwrap());
    let layer = Layer::of_programs("sh id");
    let mut image = Image::of([layer.clone()]);
    image.env = vec!["COLOUR=green".into(), "HOME=/root".into()];
    let template = registry.push("small", &[&image]);

    let log = Mutex::new(String::new());
    docker.prepare(&template, &|text| log.lock().unwrap().push_str(text)).await.unwrap();
    assert!(log.lock().unwrap().lines().count() > 2, "{log:?}");
    let sandbox = docker.create(&SandboxSpec::default().template(&template)).await.unwrap();
    let said = stdout(&*sandbox, Command::shell("id -un; echo $COLOUR $HOME")).await;
    sandbox.destroy().await.unwrap();
    assert_eq!(said, "user\ngreen /home/user\n");
    assert_eq!(registry.downloads(&layer), 1);
}

#[tokio::test]
async fn an_image_that_is_missing_or_for_another_platform_says_so() {
    let Some(engine) = Engine::shared() else { return };
    let (registry, docker) = (engine.registry(), fixture::builder().unwrap().build().unwrap());
    let mut image = Image::of([Layer::default().empty("file")]);
    image.architecture = Some("s390x");
    let foreign = SandboxSpec::default().template(registry.push("foreign", &[&image]));
    let failure = assert_code(docker.create(&foreign).await, "image.platform");
    assert!(failure.message().contains("docker pull --platform linux/"), "{failure}");

    let missing = SandboxSpec::default().template(registry.name("missing"));
    assert_code(docker.create(&missing).await, "template.not-found");
}

#[tokio::test]
async fn a_fork_has_what_lies_in_a_folder_that_the_image_calls_a_volume() {
    let Some(machine) = Machine::new().await else { return };
    machine.as_root("mkdir -m 777 /data; echo old > /data/note; chmod 666 /data/note").await;
    let (name, files) = ("localhost/with-volume:1", tempfile::NamedTempFile::new().unwrap());
    let files = files.path().to_str().unwrap();
    machine.engine.docker(["export", "--output", files, &machine.container()]);
    machine.engine.docker(["import", "-c", "VOLUME /data", "-c", "ENV A=b", files, name]);

    let source = machine
        .docker
        .create(&SandboxSpec::default().template(format!("oci://{name}")))
        .await
        .unwrap();
    stdout(&*source, Command::shell("echo new >> /data/note")).await;
    let forks = machine.docker.snapshots().unwrap().fork(source.id(), &ForkSpec::default()).await;
    let fork = forks.unwrap().remove(0).unwrap();
    assert_eq!(stdout(&*fork, Command::shell("cat /data/note; echo $A")).await, "old\nnew\nb\n");
    source.destroy().await.and(fork.destroy().await).unwrap();
}

#[tokio::test]
async fn no_volume_covers_the_kernels_folders_even_through_a_link() {
    let Some(machine) = Machine::new().await else { return };
    let (snapshots, volumes) =
        (machine.docker.snapshots().unwrap(), machine.docker.volumes().unwrap());
    machine.sh("ln -s /dev/shm link").await;
    let (snapshot, volume) = (
        snapshots.create(machine.id(), "a", None).await.unwrap(),
        volumes.create("a").await.unwrap(),
    );
    for place in ["/proc", "link"] {
        let mut spec = SandboxSpec::default();
        (spec.snapshot, spec.volumes) =
            (Some(snapshot.id.clone()), vec![Mount::new("a", path(place))]);
        assert_code(machine.docker.create(&spec).await, "volume.mount");
    }
    volumes.delete(&volume.id).await.and(snapshots.delete(&snapshot.id).await).unwrap();
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn snapshots_of_snapshots_go_on_past_the_engines_limit_on_layers() {
    let Some(engine) = Engine::start() else { return };
    let (registry, home) = (engine.registry(), tempfile::tempdir().unwrap());
    let docker = fixture::builder_at(&engine, home.path()).build().unwrap();
    let layers = (0..97).map(|number| Layer::default().empty(&format!("file-{number}")));
    let image = Image::of(layers.chain([Layer::of_programs("sh cat")]));
    let mut sandbox = docker
        .create(&SandboxSpec::default().template(registry.push("deep", &[&image])))
        .await
        .unwrap();
    for _ in 0..32 {
        stdout(&*sandbox, Command::shell("printf x >> log")).await;
        let forks = docker.snapshots().unwrap().fork(sandbox.id(), &ForkSpec::default()).await;
        std::mem::replace(&mut sandbox, forks.unwrap().remove(0).unwrap()).destroy().await.unwrap();
    }
    assert_eq!(stdout(&*sandbox, Command::new(["cat", "log"])).await, "x".repeat(32));
    sandbox.destroy().await.unwrap();
    assert_eq!(engine.images().len(), 2, "{:?}", engine.images());
}

//! What a build is cached by.

use std::sync::Mutex;

use sandplug_docker::Docker;
use sandplug_sandbox::{Command, Provider, SandboxSpec, templates::Recipe};
use sandplug_standin::engine::Engine;

use crate::fixture::{builder_at, stdout};

/// Says whether the step was cached.
async fn build(docker: &Docker, name: &str, recipe: &Recipe) -> bool {
    let log = Mutex::new(String::new());
    let note = |text: &str| log.lock().unwrap().push_str(text);
    docker.templates().unwrap().build(name, recipe, &note).await.unwrap();
    log.into_inner().unwrap().contains(": cached")
}

async fn run_in(docker: &Docker, template: &str, script: &str) -> String {
    let mut spec = SandboxSpec::default();
    spec.template = template.into();
    let sandbox = docker.create(&spec).await.unwrap();
    let output = stdout(&*sandbox, Command::shell(script)).await;
    sandbox.destroy().await.unwrap();
    output
}

#[tokio::test]
async fn a_build_is_cached_by_the_images_id_and_outlasts_its_tag() {
    let Some(engine) = Engine::shared() else { return };
    let (home, tag) =
        (tempfile::tempdir().unwrap(), format!("localhost/moving:{}", std::process::id()));
    let docker = builder_at(engine, home.path()).image(&tag).build().unwrap();
    let step = "echo ${EDITION:-first} > edition";
    engine.docker(["tag", engine.image(), &tag]);

    assert!(!build(&docker, "a", &Recipe::from_template("base").run(step)).await);
    assert!(build(&docker, "b", &Recipe::from_image(engine.image()).run(step)).await);
    build(&docker, "bare", &Recipe::from_template("base")).await;

    let files = engine.base_image().tar.to_str().unwrap();
    engine.docker(["import", "--change", "ENV EDITION=second", files, &tag]);
    assert!(!build(&docker, "b", &Recipe::from_template("base").run(step)).await);

    assert_eq!(run_in(&docker, "a", "cat edition").await, "first\n");
    assert_eq!(run_in(&docker, "b", "cat edition").await, "second\n");
    assert_eq!(run_in(&docker, "bare", "echo ${EDITION:-first}").await, "first\n");
    for name in ["a", "b", "bare"] {
        docker.templates().unwrap().delete(name).await.unwrap();
    }
    assert!(docker.snapshots().unwrap().list("").await.unwrap().is_empty());
    engine.docker(["rmi", &tag]);
}

//! A provider and a sandbox for one test.

use std::{
    ops::Deref,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use sandplug_docker::{Docker, DockerBuilder};
use sandplug_sandbox::{
    Command, Failure, Files, Home, Output, Provider, Result, Sandbox, SandboxPath, SandboxSpec,
};
use sandplug_standin::engine::Engine;
use tempfile::TempDir;

/// For the engine that all tests share. Nothing if this machine can't run one.
pub(crate) fn builder() -> Option<DockerBuilder> {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("docker");
    Some(builder_at(Engine::shared()?, &home))
}

pub(crate) fn builder_at(engine: &Engine, home: &Path) -> DockerBuilder {
    Docker::builder().home(Home::at(home)).host(engine.host()).image(engine.image())
}

/// A sandbox with a home of its own. Its container goes when this is dropped.
pub(crate) struct Machine {
    pub(crate) docker: Docker,
    _home: TempDir,
    pub(crate) engine: &'static Engine,
    sandbox: Arc<dyn Sandbox>,
}

impl Machine {
    pub(crate) async fn new() -> Option<Self> {
        Self::with(|_| ()).await
    }

    pub(crate) async fn with(adjust: impl FnOnce(&mut SandboxSpec)) -> Option<Self> {
        Some(Self::try_with(|builder| builder, adjust).await?.unwrap())
    }

    pub(crate) async fn try_with(
        configure: impl FnOnce(DockerBuilder) -> DockerBuilder,
        adjust: impl FnOnce(&mut SandboxSpec),
    ) -> Option<Result<Self>> {
        let (engine, home) = (Engine::shared()?, tempfile::tempdir().unwrap());
        let docker = configure(builder_at(engine, home.path())).build().unwrap();
        let mut spec = SandboxSpec::default();
        adjust(&mut spec);
        Some(docker.create(&spec).await.map(|sandbox| Self {
            docker,
            _home: home,
            engine,
            sandbox,
        }))
    }

    pub(crate) fn container(&self) -> String {
        format!("sandplug-{}", self.id())
    }

    pub(crate) fn fs(&self) -> Arc<dyn Files> {
        self.files(None).unwrap()
    }

    pub(crate) async fn run(&self, command: Command) -> Output {
        self.processes().unwrap().run(&command).await.unwrap()
    }

    pub(crate) async fn sh(&self, script: &str) -> String {
        stdout(&**self, Command::shell(script)).await
    }

    pub(crate) async fn as_root(&self, script: &str) -> String {
        stdout(&**self, Command::shell(script).user("root")).await
    }
}

impl Deref for Machine {
    type Target = dyn Sandbox;

    fn deref(&self) -> &Self::Target {
        &*self.sandbox
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = self.engine.try_docker(["rm", "--force", &self.container()]);
    }
}

/// Of a command that must succeed.
pub(crate) async fn stdout(sandbox: &dyn Sandbox, command: Command) -> String {
    let output = sandbox.processes().unwrap().run(&command).await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{:?}: {said}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn path(text: &str) -> SandboxPath {
    text.parse().unwrap()
}

#[track_caller]
pub(crate) fn assert_code<T>(outcome: Result<T>, code: &str) -> Failure {
    let failure = outcome.map(drop).unwrap_err();
    assert_eq!(failure.code(), code, "{failure}");
    failure
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_mins(1), "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// This program, to run one test as a process of its own.
pub(crate) fn role(test: &str) -> std::process::Command {
    let mut command = std::process::Command::new("/proc/self/exe");
    command.args(["--exact", test, "--nocapture"]);
    command
}

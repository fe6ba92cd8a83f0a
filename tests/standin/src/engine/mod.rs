//! A real Docker or Podman engine, which a test starts in namespaces of its own.
//!
//! It has its own data, socket and cgroups, and a network with only loopback. It ends with the
//! test's process, however that ends. Starting one needs root.

#![allow(
    clippy::expect_used,
    clippy::missing_panics_doc,
    clippy::panic,
    clippy::unwrap_used,
    reason = "only tests call this"
)]

mod image;
mod kind;
mod supervisor;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    process::{Command, Stdio},
    sync::OnceLock,
};

use sandplug_test_guests::{machine_has, wants_slow_tests};

use self::supervisor::Supervisor;
pub use self::{image::BaseImage, kind::Kind};
use crate::images::Registry;

/// Chooses the engine: the name of a [`Kind`], or the address of one that is already running.
pub const TEST_ENGINE: &str = "SANDPLUG_TEST_ENGINE";

/// An engine that has the [`BaseImage`]. One that was started here ends when this is dropped.
pub struct Engine {
    host: String,
    image: BaseImage,
    supervisor: Option<Supervisor>,
}

impl Engine {
    /// The engine that all tests of this process share, as [`TEST_ENGINE`] chooses it.
    ///
    /// On a machine that can't run it, the test is skipped loudly and gets `None`.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Engine> = OnceLock::new();
        if let Some(host) = env::var(TEST_ENGINE).ok().filter(|it| it.contains("://")) {
            return Some(SHARED.get_or_init(|| Self::with_image(host, None)));
        }
        let kind = Kind::chosen();
        can_start(kind).then(|| SHARED.get_or_init(|| Self::launch(kind)))
    }

    /// An engine for one test, which may stop it. It is of the [chosen](Kind::chosen) kind.
    pub fn start() -> Option<Self> {
        Self::start_as(Kind::chosen())
    }

    /// The same, of this kind.
    pub fn start_as(kind: Kind) -> Option<Self> {
        can_start(kind).then(|| Self::launch(kind))
    }

    fn launch(kind: Kind) -> Self {
        let supervisor = Supervisor::spawn(kind).unwrap();
        supervisor.order("start").unwrap();
        Self::with_image(supervisor.host(), Some(supervisor))
    }

    fn with_image(host: String, supervisor: Option<Supervisor>) -> Self {
        let image = if wants_slow_tests() { BaseImage::full() } else { BaseImage::small() };
        let engine = Self { host, image, supervisor };
        if engine.try_docker(["image", "inspect", engine.image()]).is_err() {
            engine.docker([
                OsStr::new("import"),
                engine.image.tar.as_ref(),
                engine.image().as_ref(),
            ]);
        }
        engine
    }

    /// Its address, as `DOCKER_HOST` takes it.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The reference of the image that stands for `base`.
    pub fn image(&self) -> &str {
        &self.image.reference
    }

    /// That image.
    pub fn base_image(&self) -> &BaseImage {
        &self.image
    }

    /// The variables that make the provider use this engine and that image.
    pub fn env(&self) -> BTreeMap<String, String> {
        [("DOCKER_HOST", self.host()), ("SANDPLUG_DOCKER_IMAGE", self.image())]
            .map(|(name, value)| (name.into(), value.into()))
            .into()
    }

    /// Whether it is Podman.
    pub fn is_podman(&self) -> bool {
        self.docker(["version", "--format", "{{json .Server}}"]).contains("Podman")
    }

    /// Whether it runs without root.
    pub fn is_rootless(&self) -> bool {
        self.docker(["info", "--format", "{{.SecurityOptions}}"]).contains("rootless")
    }

    /// The `docker` command, pointed at it.
    pub fn command(&self) -> Command {
        let mut command = Command::new("docker");
        command.env("DOCKER_HOST", &self.host).env_remove("DOCKER_CONTEXT").stdin(Stdio::null());
        command
    }

    /// What `docker` prints for these arguments. It must succeed.
    pub fn docker(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        self.try_docker(args).unwrap_or_else(|error| panic!("{error}"))
    }

    /// The same, or what it has complained of.
    pub fn try_docker(
        &self,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, String> {
        let mut command = self.command();
        let output = command.args(args).output().expect("`docker` starts");
        if !output.status.success() {
            return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
    }

    /// The names of its containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        self.sorted_lines(&["ps", "--all", "--format", "{{.Names}}"])
    }

    /// The names of its volumes.
    pub fn volumes(&self) -> Vec<String> {
        self.sorted_lines(&["volume", "ls", "--quiet"])
    }

    /// Its images, each as `NAME:TAG`, or as `<none>:<none>`.
    pub fn images(&self) -> Vec<String> {
        self.sorted_lines(&["images", "--format", "{{.Repository}}:{{.Tag}}"])
    }

    fn sorted_lines(&self, args: &[&str]) -> Vec<String> {
        let mut lines: Vec<_> = self.docker(args).lines().map(String::from).collect();
        lines.sort();
        lines
    }

    /// An empty registry, which both this process and the engine reach at its address.
    ///
    /// An engine that was already running reaches it only if it shares this process's network.
    pub fn registry(&self) -> Registry {
        let registry = Registry::start();
        if let Some(supervisor) = &self.supervisor {
            supervisor.forward(registry.web.address()).unwrap();
        }
        registry
    }

    /// Ends the service in good order. Docker stops its containers, and Podman leaves them running.
    pub fn stop(&self) {
        self.order("stop");
    }

    /// Kills the service and every container at once, and empties `/run`, as a reboot would.
    pub fn crash(&self) {
        self.order("crash");
    }

    /// Starts it on the same data and socket, after [`stop`](Self::stop) or [`crash`](Self::crash).
    pub fn start_again(&self) {
        self.order("start");
    }

    fn order(&self, order: &str) {
        self.supervisor.as_ref().expect("the engine is the test's own").order(order).unwrap();
    }
}

fn can_start(kind: Kind) -> bool {
    machine_has(&kind.probe()) && machine_has(&BaseImage::probe(wants_slow_tests()))
}

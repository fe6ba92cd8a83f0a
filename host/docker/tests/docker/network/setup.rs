//! Sandboxes whose handles and hosts come and go, and clients in and outside them.

use std::{env, fs, process, sync::Arc, time::Duration};

use sandplug_docker::{Docker, DockerBuilder};
use sandplug_sandbox::{
    Command, ConnectionCount, Network, PortUrl, Process, Provider, Sandbox, SandboxSpec, Stdin,
};
use sandplug_standin::{
    engine::{Engine, TEST_ENGINE},
    network::named_hosts,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};

use crate::fixture::{builder_at, eventually};

pub(super) const HELLO: &str = "from the host";
pub(super) const MAX_WAIT: Duration = Duration::from_mins(1);

/// A home with one sandbox. Each handle comes from a provider of its own, and so has its own relay.
pub(super) struct Setup {
    engine: &'static Engine,
    home: TempDir,
    id: String,
}

impl Setup {
    pub(super) async fn allowing(allow: &[&str]) -> Option<(Self, Arc<dyn Sandbox>)> {
        Self::with(|builder| builder, |spec| spec.network = rules(allow)).await
    }

    pub(super) async fn with(
        choose: impl FnOnce(DockerBuilder) -> DockerBuilder,
        change: impl FnOnce(&mut SandboxSpec),
    ) -> Option<(Self, Arc<dyn Sandbox>)> {
        let (engine, home) = (Engine::shared()?, TempDir::new().unwrap());
        let (mut setup, mut spec) =
            (Self { engine, home, id: String::new() }, SandboxSpec::default());
        change(&mut spec);
        let sandbox = choose(setup.builder()).build().unwrap().create(&spec).await.unwrap();
        setup.id = sandbox.id().into();
        Some((setup, sandbox))
    }

    fn builder(&self) -> DockerBuilder {
        builder_at(self.engine, self.home.path())
    }

    pub(super) async fn open(&self) -> Arc<dyn Sandbox> {
        self.builder().build().unwrap().open(&self.id).await.unwrap()
    }

    /// Another process, which sets the rules and then holds a handle until it is killed.
    pub(super) async fn other_host(&self, allow: &[&str]) -> OtherHost {
        let mut host = process::Command::new("/proc/self/exe");
        host.args(["--ignored", "--exact", "network::setup::other_host", "--nocapture"]);
        host.envs(self.engine.env()).env("SANDPLUG_HOME", self.home.path());
        host.env("VISIT", &self.id).env("GRANT", allow.join(" ")).stdout(process::Stdio::null());
        let (host, ready) = (OtherHost(host.spawn().unwrap()), self.home.path().join("ready"));
        eventually("it has set them", async || fs::remove_file(&ready).is_ok()).await;
        host
    }

    /// Runs a script with no handle, which would start a carrier.
    pub(super) async fn exec(&self, script: &str) -> Result<String, String> {
        let arguments = ["exec", &format!("sandplug-{}", self.id), "bash", "-c", script];
        let (engine, arguments) = (self.engine, arguments.map(String::from));
        tokio::task::spawn_blocking(move || engine.try_docker(arguments)).await.unwrap()
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        let _ = self.engine.try_docker(["rm", "--force", &format!("sandplug-{}", self.id)]);
    }
}

pub(super) struct OtherHost(process::Child);

impl Drop for OtherHost {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
#[ignore = "a part of the tests with two hosts"]
async fn other_host() {
    let (Ok(id), Ok(grant)) = (env::var("VISIT"), env::var("GRANT")) else { return };
    let sandbox = Docker::new().unwrap().open(&id).await.unwrap();
    let allow: Vec<_> = grant.split(' ').collect();
    sandbox.egress().unwrap().set_rules(&rules(&allow)).await.unwrap();
    fs::write(env::var("SANDPLUG_HOME").unwrap() + "/ready", "").unwrap();
    sleep(MAX_WAIT * 5).await;
}

pub(super) fn rules(allow: &[&str]) -> Network {
    Network::parse(allow, &[]).unwrap()
}

pub(super) fn has_named_hosts() -> bool {
    Engine::shared().is_some_and(|engine| named_hosts::enter_with(&[(TEST_ENGINE, engine.host())]))
}

pub(super) async fn spawn(sandbox: &Arc<dyn Sandbox>, script: &str) -> Process {
    let command = Command::shell(script).stdin(Stdin::Open);
    sandbox.processes().unwrap().spawn(&command).await.unwrap()
}

/// What it has printed, and then what it has complained of.
pub(super) async fn output(process: Process) -> String {
    let output = timeout(MAX_WAIT, process.finish()).await.unwrap().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

pub(super) async fn sh(sandbox: &Arc<dyn Sandbox>, script: &str) -> String {
    output(spawn(sandbox, script).await).await
}

/// A script that connects descriptor 3 to `IP:PORT` or `NAME:PORT`.
pub(super) fn connecting(server: &str) -> String {
    format!("exec 3<>/dev/tcp/{}", server.replace(':', "/"))
}

pub(super) fn fetching(server: &str) -> String {
    format!(r"{} && printf 'GET /hello HTTP/1.0\r\n\r\n' >&3 && cat <&3", connecting(server))
}

pub(super) async fn assert_gets(sandbox: &Arc<dyn Sandbox>, server: &str, words: &str) {
    let said = sh(sandbox, &fetching(server)).await;
    assert!(said.contains(words), "{server}: {said}");
}

pub(super) async fn take_counts(sandbox: &Arc<dyn Sandbox>) -> Vec<String> {
    let counts = sandbox.egress().unwrap().take_connections().await.unwrap().into_iter();
    let describe = |it: ConnectionCount| {
        let outcome = if it.is_refused { "refused" } else { "allowed" };
        format!("{outcome} {} x{}", it.destination, it.count)
    };
    counts.filter(|it| it.count > 0).map(describe).collect()
}

pub(super) async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// A command that prints what the server sends, and the server's end once the two are joined.
pub(super) async fn download(
    sandbox: &Arc<dyn Sandbox>,
    server: &TcpListener,
) -> (Process, TcpStream) {
    let connect = connecting(&server.local_addr().unwrap().to_string());
    let client = spawn(sandbox, &format!("{connect}; printf x >&3; cat <&3")).await;
    let (mut server, _) = timeout(MAX_WAIT, server.accept()).await.unwrap().unwrap();
    server.read_u8().await.unwrap();
    (client, server)
}

pub(super) async fn serve_web(sandbox: &Arc<dyn Sandbox>) {
    sh(sandbox, "printf inside > hello; python3 -m http.server 8000 &>/dev/null &").await;
    assert!(sandbox.ports().unwrap().wait(8000, MAX_WAIT).await.unwrap());
}

/// The whole answer. It is empty if nothing listens.
pub(super) async fn get(url: &PortUrl, shows_token: bool) -> String {
    let Ok(mut stream) = TcpStream::connect(url.url.trim_start_matches("http://")).await else {
        return String::new();
    };
    let headers = url.headers.iter().filter(|_| shows_token);
    let headers: Vec<_> = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let (head, mut answer) =
        (format!("GET /hello HTTP/1.0\r\n{}\r\n", headers.concat()), String::new());
    let _ = stream.write_all(head.as_bytes()).await;
    let _ = stream.read_to_string(&mut answer).await;
    answer
}

//! Homes, sandboxes that end with their test, and this binary in other roles.

use std::{
    env,
    fs::{self, Permissions},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process,
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use rustix::process::{Pid, Signal, kill_process};
use sandplug_local::{Local, LocalBuilder};
use sandplug_sandbox::{
    Command, Files, Home, Output, Provider, Result, Sandbox, SandboxPath, SandboxSpec,
};
use tempfile::TempDir;

use crate::on_image;

pub(crate) const HOME_VARIABLE: &str = "SANDPLUG_TEST_HOME";
/// Set for an ordinary user that has been given a range of ids.
pub(crate) const HAS_RANGE: &str = "SANDPLUG_TEST_HAS_RANGE";
pub(crate) const SECRET: &str = "stand-in-secret";
pub(crate) const MAX_WAIT: Duration = Duration::from_mins(1);
pub(crate) const HOUR: Duration = Duration::from_hours(1);

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The home of the tests that do not look into it.
pub(crate) fn shared_home() -> PathBuf {
    let usual = || Path::new(env!("CARGO_TARGET_TMPDIR")).join("local");
    env::var_os(HOME_VARIABLE).map_or_else(usual, PathBuf::from)
}

pub(crate) fn builder() -> LocalBuilder {
    let builder = Local::builder().home(Home::at(shared_home()));
    if on_image::image().is_some() { builder.read_only("/usr") } else { builder }
}

pub(crate) fn local_at(home: &Path) -> Local {
    Local::builder().home(Home::at(home)).build().unwrap()
}

pub(crate) fn spec(change: impl FnOnce(&mut SandboxSpec)) -> SandboxSpec {
    let mut spec = SandboxSpec::default();
    change(&mut spec);
    spec
}

/// How much lies in one of a home's state folders.
pub(crate) fn entries(home: &Path, folder: &str) -> usize {
    fs::read_dir(home.join("state").join(folder)).map_or(0, Iterator::count)
}

#[track_caller]
pub(crate) fn assert_code<T>(outcome: Result<T>, code: &str) {
    let failure = outcome.map(drop).unwrap_err();
    assert_eq!(failure.code(), code, "{failure}");
}

pub(crate) fn public_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    set_mode(folder.path(), 0o755);
    folder
}

pub(crate) fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

pub(crate) fn path(text: impl AsRef<Path>) -> SandboxPath {
    text.as_ref().to_str().unwrap().parse().unwrap()
}

/// By a path that works even for a user who cannot enter the target folder.
pub(crate) fn this_binary() -> process::Command {
    process::Command::new("/proc/self/exe")
}

/// Runs tests in another process, whose report must have `words`.
#[track_caller]
pub(crate) fn assert_passes(tests: &mut process::Command, words: &str) {
    let output = tests.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(report.contains(words), "{report}");
}

/// The arguments that run one ignored test, which plays a part in another.
pub(crate) fn role(name: &str) -> [&str; 4] {
    ["--ignored", "--exact", name, "--nocapture"]
}

pub(crate) async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + MAX_WAIT;
    while !condition().await {
        assert!(Instant::now() < deadline, "still waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Whether a process on the host has this argument.
pub(crate) fn host_runs(argument: &str) -> bool {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|process| fs::read(process.path().join("cmdline")).ok())
        .any(|line| line.split(|&byte| byte == 0).any(|word| word == argument.as_bytes()))
}

/// A sandbox that is destroyed even if its test fails.
pub(crate) struct Machine(pub(crate) Arc<dyn Sandbox>);

impl Machine {
    pub(crate) async fn new() -> Self {
        Self::on(&builder().build().unwrap()).await
    }

    pub(crate) async fn on(local: &Local) -> Self {
        Self::with(local, &SandboxSpec::default()).await
    }

    pub(crate) async fn with(local: &Local, spec: &SandboxSpec) -> Self {
        Self(local.create(&on_image::in_place_of_base(spec)).await.unwrap())
    }

    pub(crate) async fn run(&self, command: Command) -> Output {
        self.processes().unwrap().run(&command).await.unwrap()
    }

    /// The output of a script that must succeed.
    pub(crate) async fn sh(&self, script: &str) -> String {
        self.as_user("user", script).await
    }

    pub(crate) async fn as_root(&self, script: &str) -> String {
        self.as_user("root", script).await
    }

    pub(crate) async fn as_user(&self, user: &str, script: &str) -> String {
        let output = self.run(Command::shell(script).user(user)).await;
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Checks that a script fails for both users.
    pub(crate) async fn refuses(&self, script: &str) {
        for user in ["user", "root"] {
            let status = self.run(Command::shell(script).user(user)).await.status;
            assert!(matches!(status.code, Some(1..=125)), "{user}: {script}: {status:?}");
        }
    }

    pub(crate) async fn pause(&self) {
        self.lifecycle().unwrap().pause().await.unwrap();
    }

    pub(crate) async fn stop(&self) {
        self.lifecycle().unwrap().stop().await.unwrap();
    }

    pub(crate) async fn resume(&self) {
        self.lifecycle().unwrap().resume(Duration::from_mins(5)).await.unwrap();
    }

    pub(crate) async fn log(&self) -> Vec<String> {
        let entries = self.telemetry().unwrap().logs(SystemTime::UNIX_EPOCH, 1000).await.unwrap();
        entries.into_iter().map(|entry| entry.message).collect()
    }

    /// Ends it as a crash of the machine would.
    pub(crate) fn kill_init(&self) {
        let line = format!("sandplug-init\0{}\0", self.id());
        let init = fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
            let is_ours = fs::read(process.path().join("cmdline")).ok()? == line.as_bytes();
            Pid::from_raw(process.file_name().to_str()?.parse().ok()?).filter(|_| is_ours)
        });
        kill_process(init.unwrap(), Signal::KILL).unwrap();
    }

    pub(crate) fn fs(&self) -> Arc<dyn Files> {
        self.files(None).unwrap()
    }
}

impl Deref for Machine {
    type Target = dyn Sandbox;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let destroy = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(self.0.destroy()).unwrap();
        };
        thread::scope(|scope| drop(scope.spawn(destroy)));
    }
}

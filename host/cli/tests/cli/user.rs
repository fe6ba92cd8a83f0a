//! A user's working folder and `SANDPLUG_HOME`, and ways to watch the command work there.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Output, Stdio},
    sync::Once,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use sandplug_standin::e2b::StandIn;
use sandplug_test_guests::{rust, workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const SANDPLUG: &str = env!("CARGO_BIN_EXE_sandplug");
pub(crate) const TOOLBOX: [&str; 4] = ["run", "toolbox.wasm", "--policy", "toolbox.toml"];
pub(crate) const PROBE: [&str; 4] = ["run", "probe.wasm", "--policy", "probe.toml"];
pub(crate) const E2B: [&str; 2] = ["--provider", "e2b"];

/// Holds `toolbox.wasm` and `toolbox.toml`.
pub(crate) struct User {
    folder: TempDir,
    pub(crate) env: BTreeMap<String, String>,
}

impl User {
    pub(crate) fn new() -> Self {
        static COMPILED: Once = Once::new();

        let user = Self { folder: TempDir::new().unwrap(), env: BTreeMap::new() };
        // Compiling is slow in a debug build, so all users share a cache.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli-cache");
        fs::create_dir_all(&cache).unwrap();
        fs::create_dir(user.path("home")).unwrap();
        symlink(cache, user.path("home/cache")).unwrap();
        user.add_plugin("toolbox");
        COMPILED.call_once_force(|_| drop(user.run(&["inspect", "toolbox.wasm"]).ok()));
        user
    }

    /// One whose `--provider e2b` reaches a stand-in.
    pub(crate) fn beside(standin: &StandIn) -> Self {
        let mut user = Self::new();
        user.env = standin.env();
        user
    }

    pub(crate) fn add_plugin(&self, name: &str) {
        fs::copy(rust(name), self.path(&format!("{name}.wasm"))).unwrap();
        let policy = workspace().join("plugins").join(name).join("policy.toml");
        fs::copy(policy, self.path(&format!("{name}.toml"))).unwrap();
    }

    /// Adds the plugin that makes any host call, with a policy given without its version line.
    pub(crate) fn add_probe(&self, policy: &str) {
        static COMPILED: Once = Once::new();

        fs::copy(rust("probe"), self.path("probe.wasm")).unwrap();
        self.write("probe.toml", format!("version = 1\n{policy}"));
        COMPILED.call_once_force(|_| drop(self.run(&["inspect", "probe.wasm"]).ok()));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Child {
        self.start(Command::new(SANDPLUG).args(args))
    }

    /// Starts any program as this user.
    pub(crate) fn start(&self, command: &mut Command) -> Child {
        command.current_dir(&self.folder).env("SANDPLUG_HOME", self.path("home"));
        // With the user's own key, a test could reach the real service.
        for name in [
            "E2B_API_KEY",
            "DAYTONA_API_KEY",
            "DAYTONA_JWT_TOKEN",
            "DAYTONA_PROJECT_ID",
            "DOCKER_CONTEXT",
            "SANDPLUG_DOCKER_IMAGE",
            "SANDPLUG_DOCKER_RUNTIME",
            "SANDPLUG_STATE_URL",
        ] {
            command.env_remove(name);
        }
        // Nor may it find an engine of the machine's own.
        command.env("DOCKER_HOST", format!("unix://{}", self.path("absent.sock").display()));
        command.env("NO_PROXY", "127.0.0.1").envs(&self.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ended {
        self.feed(args, "")
    }

    pub(crate) fn feed(&self, args: &[&str], input: impl AsRef<[u8]> + Sync) -> Ended {
        let mut child = self.spawn(args);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        thread::scope(|scope| {
            // The command may refuse without reading it all.
            scope.spawn(move || stdin.write_all(input).is_ok());
            Ended::of(child)
        })
    }

    pub(crate) fn toolbox(&self, args: &[&str]) -> Ended {
        self.run(&[&TOOLBOX, args].concat())
    }

    /// Starts a `run` with `--calls -`.
    pub(crate) fn calls(&self, args: &[&str]) -> Conversation {
        let mut child = self.spawn(&[args, &["--calls", "-"]].concat());
        let answers = BufReader::new(child.stdout.take().unwrap());
        Conversation { child, answers }
    }

    /// Starts `run --calls -`, and has the toolbox create its sandbox.
    pub(crate) fn start_toolbox(&self, args: &[&str]) -> Conversation {
        let mut conversation = self.calls(&[&TOOLBOX[..], args].concat());
        assert_eq!(conversation.exec("true")["ok"]["exit_code"], 0);
        conversation
    }

    pub(crate) fn sandboxes(&self) -> Vec<Value> {
        serde_json::from_value(self.run(&["sandbox", "list", "--json"]).json()).unwrap()
    }

    /// A `sleep` command that no other test runs.
    pub(crate) fn sleeper(&self) -> String {
        let digits = self.folder.path().as_os_str().as_encoded_bytes().iter().rev().take(6);
        digits.fold("sleep 600.".into(), |command, byte| command + &byte.to_string())
    }

    pub(crate) fn sleeper_runs(&self) -> bool {
        let wanted = self.sleeper().replace(' ', "\0") + "\0";
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|entry| {
            fs::read_to_string(entry.path().join("cmdline")).is_ok_and(|line| line == wanted)
        })
    }

    #[track_caller]
    pub(crate) fn assert_nothing_is_left(&self) {
        self.assert_only_hosts_are_left(0);
    }

    /// Each host that still runs has a mark, by which `gc` knows that.
    pub(crate) fn assert_only_hosts_are_left(&self, running: usize) {
        // Listing could sweep up, so it comes last.
        assert!(!self.sleeper_runs(), "a process is left");
        let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        let parts =
            entries(self.path("home/state")).filter(|part| part.file_name() != "local-base");
        let mut left: Vec<_> = parts.flat_map(|part| entries(part.path())).collect();
        left.retain(|entry| entry.file_name() != "home-id.v1");
        let marks = self.path("home/state/hosts");
        let (marks, left): (Vec<_>, Vec<_>) =
            left.into_iter().partition(|entry| entry.path().starts_with(&marks));
        assert!(left.is_empty(), "state is left: {left:?}");
        assert_eq!(marks.len(), running, "{marks:?}");
        assert_eq!(self.sandboxes(), [Value::Null; 0]);
    }
}

impl Drop for User {
    /// Only a test that failed has sandboxes to destroy.
    fn drop(&mut self) {
        if thread::panicking() {
            let listed = self.run(&["sandbox", "list", "--json"]).0.stdout;
            for sandbox in serde_json::from_slice::<Vec<Value>>(&listed).unwrap_or_default() {
                self.run(&["sandbox", "kill", sandbox["id"].as_str().unwrap_or_default()]);
            }
        }
    }
}

pub(crate) struct Conversation {
    pub(crate) child: Child,
    pub(crate) answers: BufReader<ChildStdout>,
}

impl Conversation {
    pub(crate) fn send(&mut self, tool: &str, input: &Value) {
        let call = json!({ "tool": tool, "input": input });
        writeln!(self.child.stdin.as_ref().unwrap(), "{call}").unwrap();
    }

    pub(crate) fn exec(&mut self, command: &str) -> Value {
        self.call("exec", &json!({ "command": command }))
    }

    /// As `kill -9` does.
    pub(crate) fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub(crate) fn call(&mut self, tool: &str, input: &Value) -> Value {
        self.send(tool, input);
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

#[derive(Debug)]
pub(crate) struct Ended(pub(crate) Output);

impl Ended {
    /// Closes its stdin, and waits.
    pub(crate) fn of(child: Child) -> Self {
        Self(child.wait_with_output().unwrap())
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert!(self.0.status.success(), "{self:?}");
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts the status, an empty stdout, and one error that holds all of `words`.
    #[track_caller]
    pub(crate) fn assert_refused(&self, status: i32, words: &[&str]) {
        let stderr = self.stderr();
        assert_eq!(self.0.status.code(), Some(status), "{self:?}");
        assert!(self.0.stdout.is_empty(), "{self:?}");
        assert_eq!(
            stderr.lines().filter(|line| line.starts_with("error: ")).count(),
            1,
            "{stderr}"
        );
        assert!(words.iter().all(|word| stderr.contains(word)), "not all of {words:?} in {stderr}");
    }
}

pub(crate) fn send(signal: Signal, child: &Child) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_mins(3), "gave up waiting");
        thread::sleep(Duration::from_millis(50));
    }
}

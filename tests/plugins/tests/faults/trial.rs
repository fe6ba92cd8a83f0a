//! Starts hosts, troubles and kills them, and then looks for what was left or lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use sandplug::{
    Host, Plugin,
    sandbox::{Home, Labels, SandboxState},
};
use sandplug_standin::{Fault, Postgres, Rule, engine::Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::{sleep, timeout},
};

use crate::{
    host::{self, at_the_desk},
    providers::{Backend, StandIn, home},
};

const LIFECYCLES_PER_HOST: u64 = 10;
/// Longer than all of a lifecycle's calls and its clean-up may take.
const SILENCE: Duration = Duration::from_mins(5);

pub(crate) fn run(count: u64, seed: u64, only: Option<&str>) -> Result<()> {
    // What outlives a host becomes this process's child, and so can't hide.
    set_child_subreaper(Some(getpid()))?;
    let (probe, mounts) = (sandplug_test_guests::rust("probe"), fs::read("/proc/self/mountinfo")?);

    tokio::runtime::Runtime::new()?.block_on(async {
        let (e2b, daytona) = (Backend::Cloud(StandIn::e2b), Backend::Cloud(StandIn::daytona));
        let mut backends = vec![("local", Backend::Local), ("e2b", e2b), ("daytona", daytona)];
        if sandplug_test_guests::machine_has(Postgres::PROBE) {
            backends.push(("e2b with postgres", e2b));
        }
        if only.is_some() || sandplug_test_guests::wants_slow_tests() {
            backends.push(("docker", Backend::Docker));
        }
        backends.retain(|(name, _)| only.is_none_or(|only| only == *name));
        ensure!(!backends.is_empty(), "SANDPLUG_FAULTS_ON names no provider");
        let mut trials = Vec::new();
        for ((name, backend), seed) in backends.into_iter().zip(4 * seed..) {
            trials.extend(Trial::new(name, backend, &probe, seed).await?);
        }
        try_join_all(trials.into_iter().map(|trial| trial.run(count.div_ceil(3)))).await?;
        ensure!(eventually(async || has_no_children()).await, "a process is left");
        ensure!(fs::read("/proc/self/mountinfo")? == mounts, "a mount is left");
        Ok(())
    })
}

fn has_no_children() -> bool {
    std::iter::repeat_with(|| wait(WaitOptions::NOHANG))
        .find(|it| !matches!(it, Ok(Some(_))))
        .unwrap()
        .is_err()
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) -> bool {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(Duration::from_mins(1), polling).await.is_ok()
}

struct Trial {
    name: &'static str,
    standin: Option<StandIn>,
    engine: Option<Engine>,
    postgres: Option<Postgres>,
    vars: Vec<(String, String)>,
    folder: TempDir,
    probe: PathBuf,
    host: Host,
    plugin: Plugin,
    rng: Rng,
    /// What followed each first word of the hosts' lines.
    heard: BTreeMap<String, Vec<String>>,
}

impl Trial {
    /// `None` if this machine can't start the engine.
    async fn new(
        name: &'static str,
        backend: Backend,
        probe: &Path,
        seed: u64,
    ) -> Result<Option<Self>> {
        let engine = match backend {
            Backend::Docker => match Engine::start() {
                None => return Ok(None),
                engine => engine,
            },
            _ => None,
        };
        let (standin, folder) = (backend.start_standin(None), TempDir::new()?);
        fs::create_dir_all(home().cache())?;
        symlink(home().cache(), folder.path().join("cache"))?;
        fs::create_dir(folder.path().join("tmp"))?;
        let postgres = name.ends_with("postgres").then(Postgres::start).transpose()?;
        let url = postgres.as_ref().map(|it| (host::STATE_URL.into(), it.url()));
        let vars = standin.iter().flat_map(StandIn::env).chain(engine.iter().flat_map(Engine::env));
        let vars: Vec<_> = vars.chain(url).collect();
        let host = host::host(name, &Home::at(&folder), vars.clone())?;
        let (plugin, rng) = (host.load(probe).await?, Rng::with_seed(seed));
        Ok(Some(Self {
            name,
            standin,
            engine,
            postgres,
            vars,
            folder,
            probe: probe.into(),
            host,
            plugin,
            rng,
            heard: BTreeMap::new(),
        }))
    }

    async fn run(mut self, count: u64) -> Result<()> {
        let (name, create) = (self.name, json!({ "do": "create" }));
        let desk =
            self.ask(json!([create, { "do": "claim", "key": "desk" }, { "do": "keep" }])).await?;

        while self.count("began") < count / 2 {
            self.round(None).await?;
            ensure!(self.count("unclosed") == 0, "{name}: {:?}", self.heard["unclosed"]);
            let left = self.host.orphans().await?;
            ensure!(left.is_empty(), "{name}: a host that was not killed has left {left:?}");
        }
        while self.count("began") < count {
            let fatal = self.rng.u64(1..=LIFECYCLES_PER_HOST);
            self.round(Some(fatal)).await?;
        }

        let others = async || {
            let all = self.host.provider().list(&Labels::new()).await.unwrap();
            all.into_iter().filter(|it| desk != it.id.as_str()).collect::<Vec<_>>()
        };
        let all_expire = async || others().await.iter().all(|it| it.state != SandboxState::Running);
        ensure!(eventually(all_expire).await, "{name}: {:?} did not expire", others().await);
        // A snapshot can't go before the sandboxes that use it have.
        let is_swept = async || {
            let orphans = self.host.orphans().await.unwrap();
            for orphan in &orphans {
                let _ = self.host.remove_orphan(orphan).await;
            }
            orphans.is_empty() && others().await.is_empty()
        };
        ensure!(eventually(is_swept).await, "{name}: `gc` has left {:?}", others().await);

        self.assert_nothing_is_lost().await?;
        self.ask(at_the_desk(&json!({ "do": "destroy" }))).await?;
        self.assert_nothing_is_left().await?;
        println!("{name}: {}", self.summary());
        Ok(())
    }

    /// Runs one host. It is killed soon after the start of its `fatal` lifecycle.
    async fn round(&mut self, fatal: Option<u64>) -> Result<()> {
        let mut command = Command::new(env::current_exe()?);
        command.args([host::ROLE, self.name]).arg(&self.probe);
        command.args([self.rng.u64(..1 << 60), LIFECYCLES_PER_HOST].map(|it| it.to_string()));
        command.env_clear().envs(self.vars.clone());
        command
            .env("SANDPLUG_HOME", self.folder.path())
            .env("TMPDIR", self.folder.path().join("tmp"));
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (mut lines, mut begun) = (BufReader::new(child.stdout.take().unwrap()).lines(), 0);
        while let Some(line) =
            timeout(SILENCE, lines.next_line()).await.context("a host hangs")??
        {
            let (word, rest) = line.split_once(' ').unwrap_or((&line, ""));
            self.note(word, rest);
            if word == "began" {
                self.trouble();
                begun += 1;
                if let Some(postgres) =
                    self.postgres.as_mut().filter(|_| begun == 8 || fatal == Some(begun))
                {
                    sleep(Duration::from_millis(self.rng.u64(..50))).await;
                    postgres.crash()?;
                    postgres.start_again()?;
                    self.note("restarted", "");
                }
                if fatal == Some(begun) {
                    sleep(Duration::from_millis(self.rng.u64(..200))).await;
                    child.start_kill()?;
                    self.note("killed", "");
                }
            }
        }
        let status = child.wait().await?;
        self.standin.iter().for_each(StandIn::clear_faults);
        ensure!(
            status.success() || (fatal.is_some() && status.code().is_none()),
            "{}: a host ended with {status}",
            self.name
        );
        Ok(())
    }

    fn trouble(&mut self) {
        let Some(standin) = &self.standin else { return };
        let rng = &mut self.rng;
        let method = *rng.choice(&["GET", "POST", "POST", "DELETE"]).unwrap();
        let fault = match rng.u8(..4) {
            0 | 1 => Fault::status(429).header("retry-after", "0"),
            2 => Fault::Cut { after_frames: rng.usize(..3) },
            _ => Fault::Truncate { after_bytes: rng.usize(..200), cleanly: false },
        };
        standin.inject(Rule::on(method, "/").skip(rng.usize(..6)), fault);
    }

    async fn assert_nothing_is_lost(&self) -> Result<()> {
        let stored = self.ask(json!([{ "do": "keys" }])).await?;
        let read =
            json!({ "do": "run", "script": "for note in notes/*; do cat $note; echo; done" });
        let notes = self.ask(at_the_desk(&read)).await?;
        let stored = stored.as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let notes: BTreeSet<_> = notes["stdout"].as_str().unwrap().lines().collect();
        for (word, found) in [("stored", stored), ("wrote", notes)] {
            ensure!(self.count(word) > 0, "{}: no host {word} anything", self.name);
            let lost: Vec<_> =
                self.heard[word].iter().filter(|key| !found.contains(key.as_str())).collect();
            ensure!(lost.is_empty(), "{}: what hosts {word} is lost: {lost:?}", self.name);
        }
        Ok(())
    }

    async fn assert_nothing_is_left(&self) -> Result<()> {
        let (name, provider) = (self.name, self.host.provider());
        let stored =
            [provider.snapshots()?.list("").await?, provider.volumes()?.list("").await?].concat();
        ensure!(
            stored.iter().all(|it| !it.name.starts_with("sandplug")),
            "{name}: {stored:?} are left"
        );
        let is_empty = async || provider.list(&Labels::new()).await.unwrap().is_empty();
        ensure!(eventually(is_empty).await, "{name}: a sandbox is left");
        if let Some(engine) = &self.engine {
            let left = [engine.containers(), engine.volumes(), engine.images()].concat();
            ensure!(left == [engine.image()], "{name}: the engine still has {left:?}");
        }

        let folders = fs::read_dir(self.folder.path().join("state"))?.map(|it| it.unwrap().path());
        let folders = folders.filter(|path| !path.ends_with("local-base"));
        // Each ledger's backup keeps its folder, and the lock in that. Docker has one for each store.
        let folders = folders.flat_map(|path| {
            if path.ends_with("kept") || path.ends_with("docker") {
                path.read_dir().unwrap().map(|it| it.unwrap().path()).collect()
            } else {
                vec![path]
            }
        });
        let folders = folders.chain([self.folder.path().join("tmp")]).filter(|path| path.is_dir());
        let mut files: Vec<_> =
            folders.flat_map(|it| it.read_dir().unwrap()).map(|it| it.unwrap().path()).collect();
        // The home's id, and the mark of this host.
        files.retain(|path| !path.ends_with("home-id.v1") && !path.ends_with("lock"));
        ensure!(
            files.len() == 1 && files[0].parent().unwrap().ends_with("hosts"),
            "{name}: {files:?} are left"
        );
        Ok(())
    }

    async fn ask(&self, steps: Value) -> Result<Value> {
        let mut instance = host::start(&self.plugin, 120_000).await?;
        let answer = instance.call("steps", steps).await?;
        Ok(instance.close().await.and(Ok(answer))?)
    }

    fn note(&mut self, word: &str, rest: &str) {
        self.heard.entry(word.into()).or_default().push(rest.into());
    }

    fn count(&self, word: &str) -> u64 {
        self.heard.get(word).map_or(0, Vec::len) as u64
    }

    fn summary(&self) -> String {
        let mut failures = BTreeMap::<_, u32>::new();
        self.heard
            .get("failed")
            .into_iter()
            .flatten()
            .for_each(|code| *failures.entry(code).or_default() += 1);
        let [began, killed, restarted, stored, wrote] =
            ["began", "killed", "restarted", "stored", "wrote"].map(|it| self.count(it));
        format!(
            "{began} lifecycles, {killed} hosts killed, {restarted} databases restarted, {stored} values and {wrote} files kept; failed calls: {failures:?}"
        )
    }
}

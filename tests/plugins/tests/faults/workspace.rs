//! Several hosts write to one kept workspace, and are killed. Nothing that they were told is lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{self, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures::{StreamExt, stream};
use sandplug::{
    local::Local,
    sandbox::{Home, Labels, Provider},
};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::{sleep, timeout},
};

use crate::{
    disk::Disk,
    providers,
    writer::{self, BLOB_BYTES, Toolbox},
};

pub(crate) const ROLE: &str = "--workspace";
const WRITERS: usize = 4;

/// Runs the trial in a mount namespace of its own.
pub(crate) fn launch() -> Result<()> {
    if !rustix::process::geteuid().is_root() || !fs::exists("/dev/loop-control")? {
        eprintln!("SKIPPED: full disks and power cuts need root and loop devices");
        return Ok(());
    }
    if sandplug_test_guests::machine_has("test -x /sbin/mkfs.ext4") {
        let status = process::Command::new("unshare")
            .arg("--mount")
            .arg(env::current_exe()?)
            .arg(ROLE)
            .status()?;
        ensure!(status.success(), "the workspace's trial ended with {status}");
    }
    Ok(())
}

struct Trial {
    disk: Disk,
    plugin: PathBuf,
    rng: Rng,
    /// The last count that each writer was told it had written.
    counts: BTreeMap<String, u64>,
    notes: BTreeSet<String>,
    tally: BTreeMap<String, u64>,
}

pub(crate) fn run(rounds: u64, seed: u64) -> Result<()> {
    let (disk, plugin) = (Disk::new()?, sandplug_test_guests::rust("toolbox"));
    symlink(providers::home().cache(), disk.home().join("cache"))?;
    let (counts, notes, tally) = Default::default();
    let mut trial = Trial { disk, plugin, rng: Rng::with_seed(seed), counts, notes, tally };
    tokio::runtime::Runtime::new()?.block_on(async {
        let outcome = trial.run(rounds).await;
        trial.end_sandboxes().await.and(outcome)
    })?;
    println!("one workspace: {:?}", trial.tally);
    Ok(())
}

impl Trial {
    async fn run(&mut self, rounds: u64) -> Result<()> {
        let setup = format!(
            "seq -f '<%g 0>' {WRITERS} > shared; seq 150000 >> shared; mkdir notes
             head -c {BLOB_BYTES} /dev/zero | tr -c a a | tee blob > linked; ln linked other
             sync shared blob linked notes ."
        );
        self.with(async |toolbox| toolbox.sh(&setup).await).await?;
        for round in 0..rounds {
            let is_full = round % 2 == 1;
            self.write(is_full).await?;
            match round % 3 {
                0 => self.cut_power().await?,
                1 => self.cut_power_around_a_rollback(round).await?,
                _ => {}
            }
            self.check().await?;
        }
        Ok(())
    }

    /// Lets the writers work, for part of the time on a full disk if it `is_full`, and kills them.
    async fn write(&mut self, is_full: bool) -> Result<()> {
        let (mut writers, mut outputs) = (Vec::new(), Vec::new());
        for number in 1..=WRITERS {
            let mut command = Command::new(env::current_exe()?);
            command.arg(writer::ROLE).arg(self.disk.home()).arg(&self.plugin);
            command.args([number.to_string(), self.rng.u64(..).to_string()]);
            let mut writer = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
            let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
            let next = |mut lines: tokio::io::Lines<_>| async {
                Some((lines.next_line().await.ok()??, lines))
            };
            outputs.push(stream::unfold(lines, next).boxed());
            writers.push(writer);
        }
        let mut lines = stream::select_all(outputs);
        for _ in 0..self.rng.usize(10..30) {
            let line = lines.next().await.unwrap_or_else(|| "failed to start".into());
            ensure!(!line.starts_with("failed"), "with room on the disk, a writer {line}");
            self.hear(&line);
        }
        if is_full {
            self.disk.fill()?;
            self.count("full disks");
            for _ in 0..20 {
                // A claim whose release found no room holds the others up.
                let Ok(Some(line)) = timeout(Duration::from_secs(1), lines.next()).await else {
                    break;
                };
                self.hear(&line);
            }
        }
        sleep(Duration::from_millis(self.rng.u64(..50))).await;
        for writer in &mut writers {
            writer.kill().await?;
            self.count("hosts killed");
        }
        while let Some(line) = lines.next().await {
            self.hear(&line);
        }
        self.disk.make_room();
        // A command, or a write in place, goes on to its end without its host.
        sleep(Duration::from_millis(300)).await;
        Ok(())
    }

    fn hear(&mut self, line: &str) {
        let words: Vec<_> = line.split(' ').collect();
        match words[..] {
            ["edited", number, count] => {
                self.counts.insert(number.into(), count.parse().unwrap());
            }
            ["synced", note] => {
                self.notes.insert(note.into());
            }
            _ => {}
        }
        self.count(words[0]);
    }

    async fn cut_power(&mut self) -> Result<()> {
        let image = self.disk.written()?;
        self.end_sandboxes().await?;
        self.count("power cuts");
        self.disk.restart_with(&image)?;
        self.disk.make_room();
        Ok(())
    }

    /// A checkpoint and a rollback each hold what nobody has synced.
    async fn cut_power_around_a_rollback(&mut self, round: u64) -> Result<()> {
        let saving = self.with(async |toolbox| {
            toolbox.sh(&format!("echo {round} > unsynced")).await?;
            Ok(toolbox.call("checkpoint", json!({})).await?)
        });
        let saved = saving.await?;
        self.cut_power().await?;
        self.check().await?;
        self.with(async |toolbox| Ok(toolbox.call("rollback", saved.clone()).await?)).await?;
        self.cut_power().await?;
        self.with(async |toolbox| {
            ensure!(
                toolbox.sh("cat unsynced").await? == format!("{round}\n"),
                "a checkpoint has lost a file"
            );
            Ok(toolbox.call("delete_checkpoint", saved).await.map(drop)?)
        })
        .await
    }

    async fn check(&self) -> Result<()> {
        self.with(async |toolbox| {
            toolbox.sh(&format!("tail -n +{} shared | cmp - <(seq 150000)", WRITERS + 1)).await?;
            let heads = toolbox.sh(&format!("head -{WRITERS} shared | tr -d '<>'")).await?;
            for (number, count) in heads.lines().filter_map(|line| line.split_once(' ')) {
                let told = self.counts.get(number).copied().unwrap_or(0);
                ensure!(
                    count.parse::<u64>()? >= told,
                    "writer {number} was told {told}, but has {count}"
                );
            }
            let notes = toolbox.sh("find notes -type f -exec cat {} +").await?;
            let notes: BTreeSet<_> = notes.lines().map(String::from).collect();
            ensure!(self.notes.is_subset(&notes), "{:?} are lost", self.notes.difference(&notes));
            for name in ["blob", "other"] {
                let text = toolbox.sh(&format!("cat {name}")).await?;
                let is_whole = text.get(..1).is_some_and(|first| text == first.repeat(BLOB_BYTES));
                ensure!(is_whole, "`{name}` is neither old nor new");
            }
            toolbox.sh("test linked -ef other && id -un").await.map(drop)
        })
        .await
    }

    /// Each time on a new host, since none survives a power cut.
    async fn with<T>(&self, work: impl AsyncFnOnce(&mut Toolbox) -> Result<T>) -> Result<T> {
        let mut toolbox = Toolbox::start(&self.disk.home(), &self.plugin).await?;
        let outcome = work(&mut toolbox).await;
        toolbox.0.close().await?;
        outcome
    }

    async fn end_sandboxes(&self) -> Result<()> {
        let local = Local::builder().home(Home::at(self.disk.home())).build()?;
        for info in local.list(&Labels::new()).await? {
            local.open(&info.id).await?.destroy().await?;
        }
        Ok(())
    }

    fn count(&mut self, what: &str) {
        *self.tally.entry(what.into()).or_default() += 1;
    }
}

//! Recording a run, and replaying it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use proptest::{prelude::any, prop_assert, proptest, test_runner::RngSeed};
use sandplug::{
    Error, Instance, Plugin, Report,
    recording::{Reader, ReplayError, Step},
};
use sandplug_standin::web::{Reply, Web};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{
    http::{allowing, get},
    rig::{Rig, Steps, assert_says},
};

const COMMANDS: &str = "[sandboxes]\n[processes]\n[files]\nread = ['/']\nwrite = ['/']\n";

/// A result, or an error's code.
type Outcome = Result<Value, String>;

struct Run {
    rig: Rig,
    folder: TempDir,
}

impl Run {
    async fn new() -> Result<Self> {
        Ok(Self { rig: Rig::new().await?, folder: tempdir()? })
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("recording")
    }

    async fn start(&self, policy: &str) -> Result<Instance, Error> {
        self.rig.start(policy).record(self.file()).await
    }

    async fn replay(&self) -> Result<(Vec<Outcome>, Vec<String>), ReplayError> {
        replay(&self.rig.plugin, &self.file()).await
    }
}

pub(crate) async fn replay(
    plugin: &Plugin,
    file: &Path,
) -> Result<(Vec<Outcome>, Vec<String>), ReplayError> {
    let (mut replay, mut outcomes) = (plugin.replay(file, |_| ()).await?, Vec::new());
    while let Some(call) = replay.next_call().await? {
        outcomes.push(call.outcome.map_err(|failure| failure.code().into()));
    }
    Ok((outcomes, replay.notes()))
}

fn outcome(outcome: Result<Value, Error>) -> Outcome {
    outcome.map_err(|error| error.code().into())
}

fn run(script: &str) -> Value {
    json!({ "do": "run", "script": script })
}

#[tokio::test]
async fn a_run_replays_with_no_provider_server_function_or_waiting() -> Result<()> {
    let (recorded, web) = (Run::new().await?, Web::start(|_| Reply::new(200, "a").piece("b"))?);
    let policy = format!("{COMMANDS}{}[functions]\nallow = ['f']", allowing(&web));
    let start = recorded.rig.start(&policy).function("f", async |it| Ok(json!([it])));
    let mut instance = start.record(recorded.file()).await?;
    let mut outcomes = Vec::new();
    for step in [
        json!({ "do": "create" }),
        run("date +%N; head -c 100000 /dev/urandom | base64"),
        get(&web),
        json!({ "do": "call", "name": "f", "text": "1" }),
        json!({ "do": "read", "path": "missing" }),
        json!({ "do": "keys" }),
        json!({ "do": "wasi" }),
        json!({ "do": "count" }),
    ] {
        outcomes.push(outcome(instance.step(step).await));
    }
    assert_eq!(outcomes[2].as_ref().unwrap()["body"], "ab");
    assert_eq!(outcomes[4..6], [Err("file.not-found".into()), Err("policy.state".into())]);
    instance.close().await?;
    assert_eq!(fs::metadata(recorded.file())?.permissions().mode() & 0o777, 0o600);

    let elsewhere = Rig::new().await?;
    for _ in 0..2 {
        assert_eq!(
            replay(&elsewhere.plugin, &recorded.file()).await?,
            (outcomes.clone(), Vec::new())
        );
    }
    assert_eq!((elsewhere.provider.count("create"), web.visits().len()), (0, 1));
    assert!(elsewhere.audit.events.lock().unwrap().is_empty());
    Ok(())
}

#[tokio::test]
async fn cancels_deadlines_limits_and_traps_replay_as_they_ended() -> Result<()> {
    let recorded = Run::new().await?;
    let limits = "[limits]\ncall-time = '3s'\nhandles = 50\nmemory = '32MiB'\n";
    let mut instance = recorded.start(&format!("{limits}{COMMANDS}")).await?;
    let (count, log) = (json!({ "do": "count" }), json!({ "do": "log", "text": "now" }));
    let mut outcomes = vec![outcome(instance.step(json!([{ "do": "create" }, count])).await)];
    // The first returns when it is cancelled. The others must be interrupted, and lose their count.
    for step in
        [run("sleep 900"), json!({ "do": "spin" }), json!({ "do": "sleep", "millis": 3_600_000 })]
    {
        recorded.rig.reports.send_replace(Vec::new());
        let cancelled = instance.call_until("steps", json!([log, step]), recorded.rig.reported());
        outcomes.push(outcome(cancelled.await));
        outcomes.push(outcome(instance.step(count.clone()).await));
    }
    for step in [
        json!([{ "do": "create" }, run("sleep 900")]),
        json!({ "do": "panic", "text": "on purpose" }),
        json!({ "do": "hoard-handles", "times": 100 }),
        json!({ "do": "allocate", "mib": 64 }),
        json!({ "do": "hoard-input", "mib": 64 }),
        count,
    ] {
        outcomes.push(outcome(instance.step(step).await));
    }
    instance.close().await?;

    let told: Vec<_> = outcomes
        .iter()
        .map(|it| it.clone().map_or_else(|code| code, |it| it.to_string()))
        .collect();
    let expected = "1 call.cancelled 2 call.cancelled 1 call.cancelled 1 \
        limit.call-time plugin.crashed limit.handles limit.memory limit.memory 1";
    assert_eq!(told.join(" "), expected);
    assert_eq!(recorded.replay().await?, (outcomes, Vec::new()));
    Ok(())
}

/// The probe does what its input says, so another input in the recording stands for another build.
fn change_input(file: &Path, old: &str, new: &str) -> Result<()> {
    let mut bytes = fs::read(file)?;
    let mut at = bytes.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    loop {
        let size = u32::from_le_bytes(bytes[at..at + 4].try_into()?) as usize;
        let (prefix, body) = bytes[at..at + 12 + size].split_at_mut(12);
        if let Some(found) = body.windows(old.len()).position(|it| it == old.as_bytes()) {
            body[found..found + old.len()].copy_from_slice(new.as_bytes());
            prefix[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
            return Ok(fs::write(file, bytes)?);
        }
        at += 12 + size;
    }
}

#[tokio::test]
async fn logs_output_and_clocks_are_no_difference_but_another_call_is() -> Result<()> {
    let recorded = Run::new().await?;
    let mut instance = recorded.start(COMMANDS).await?;
    let steps = json!([{ "do": "create" }, { "do": "count", "text": "new", "millis": 3_600_000 }, run("echo one")]);
    let result = instance.step(steps).await?;
    instance.close().await?;

    for (old, new) in [("count", "sleep"), ("sleep", "print")] {
        change_input(&recorded.file(), old, new)?;
        assert_eq!(recorded.replay().await?.0, [Ok(result.clone())]);
    }
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&reports);
    let replaying =
        recorded.rig.plugin.replay(recorded.file(), move |it| seen.lock().unwrap().push(it));
    replaying.await?.next_call().await?;
    assert_eq!(*reports.lock().unwrap(), [Report::Stdout("new".into())]);

    change_input(&recorded.file(), "echo one", "echo two")?;
    let Err(ReplayError::Differs { tool, recorded: before, replayed }) = recorded.replay().await
    else {
        panic!("it did not differ")
    };
    assert_eq!(tool, "steps");
    assert!(before.contains("echo one") && replayed.contains("echo two"), "{before}\n{replayed}");

    change_input(&recorded.file(), "print", "panic")?;
    let said = recorded.replay().await.unwrap_err().to_string();
    assert!(said.contains("replayed: trapped with plugin.crashed"), "{said}");
    Ok(())
}

#[tokio::test]
async fn a_secret_that_reaches_the_plugin_is_not_recorded_even_in_pieces() -> Result<()> {
    const KEY: &str = "hunter2-and-a-long-ending";
    let recorded = Run::new().await?;
    let start = recorded.rig.start(&format!("{COMMANDS}[secrets.key]\nenv = true"));
    let mut instance = start.secret("key", KEY).record(recorded.file()).await?;
    instance.step(json!({ "do": "create", "secrets": { "KEY": "key" } })).await?;
    let told = instance.step(run("echo $KEY")).await?;
    assert!(told.to_string().contains(KEY));
    // The end of the first read of a file is in the middle of the secret.
    instance.step(run("{ head -c $((1048576 - 12)) /dev/zero; echo $KEY; } > file")).await?;
    instance.step(json!({ "do": "read-stream", "path": "file" })).await?;
    instance.step(run("echo ${KEY:9}")).await?;
    instance.close().await?;

    let text = String::from_utf8_lossy(&fs::read(recorded.file())?).into_owned();
    assert!(!text.contains("hunter2-") && !text.contains("long-ending"));
    let mut replay = recorded.rig.plugin.replay(recorded.file(), |_| ()).await?;
    replay.next_call().await?;
    assert!(replay.next_call().await?.unwrap().outcome?.to_string().contains("[redacted]"));
    assert!(replay.notes()[0].contains("may differ there"));
    Ok(())
}

#[tokio::test]
async fn a_recording_that_is_full_stops_and_the_run_goes_on() -> Result<()> {
    let recorded = Run::new().await?;
    let mut instance =
        recorded.rig.start("").record(recorded.file()).max_recording_size(5000).await?;
    instance.step(json!({ "do": "count" })).await?;
    instance.step(json!({ "do": "log", "text": "a".repeat(3000) })).await?;
    assert_eq!(instance.step(json!({ "do": "count" })).await?, 2);
    let is_stop = |report: &&Report| match report {
        Report::RecordingStopped { message } => message.contains("the recording has stopped"),
        _ => false,
    };
    assert_eq!(recorded.rig.reports.borrow().iter().filter(is_stop).count(), 1);

    let (outcomes, notes) = recorded.replay().await?;
    assert_eq!(outcomes, [Ok(json!(1))]);
    assert!(notes[0].contains("reached its limit"), "{notes:?}");
    assert_says(&recorded.start("").await.unwrap_err(), "setting.invalid", "it exists");
    Ok(())
}

async fn three_counts() -> Result<(Run, Vec<u8>)> {
    let recorded = Run::new().await?;
    let mut instance = recorded.start("").await?;
    for _ in 0..3 {
        instance.step(json!([{ "do": "keys", "try": true }, { "do": "count" }])).await?;
    }
    // With the instance still open, as after a crash.
    let bytes = fs::read(recorded.file())?;
    Ok((recorded, bytes))
}

#[tokio::test]
async fn a_cut_file_replays_its_whole_calls_and_other_files_say_what_they_are() -> Result<()> {
    let (recorded, bytes) = three_counts().await?;
    fs::write(recorded.file(), &bytes[..bytes.len() - 1])?;
    let (outcomes, notes) = recorded.replay().await?;
    assert_eq!(outcomes, [Ok(json!(1)), Ok(json!(2))]);
    assert_eq!(notes, ["the recording ends in the middle of `steps`"]);

    let mut damaged = bytes.clone();
    damaged[bytes.len() / 2] ^= 1;
    let newer = [b"sandplug recording 2\n", &bytes[21..]].concat();
    let with_crlf = [b"sandplug recording 1\r\n", &bytes[21..]].concat();
    for (content, words) in [
        (&damaged[..], "is damaged at byte"),
        (&newer, "newer release"),
        (&with_crlf, "line endings"),
        (&bytes[..30], "ends before its header"),
        (b"{}", "is not a recording"),
    ] {
        fs::write(recorded.file(), content)?;
        let said = recorded.replay().await.unwrap_err().to_string();
        assert!(said.contains(words), "{said}");
    }

    fs::write(recorded.file(), bytes)?;
    let other = recorded.rig.host.load(sandplug_test_guests::rust("tour-rust")).await?;
    let said = replay(&other, &recorded.file()).await.unwrap_err().to_string();
    assert!(said.contains("a recording of the plugin `liar`"), "{said}");
    Ok(())
}

#[tokio::test]
async fn no_changed_byte_goes_unnoticed_and_every_cut_is_read() -> Result<()> {
    let (_recorded, bytes) = three_counts().await?;
    let calls = |bytes: Vec<u8>| {
        let (mut reader, mut count) = (Reader::new(std::io::Cursor::new(bytes), String::new())?, 0);
        while let Some(event) = reader.next_event()? {
            count += usize::from(matches!(event.step, Step::End { .. }));
        }
        Ok::<_, ReplayError>(count)
    };
    assert_eq!(calls(bytes.clone())?, 4);
    let config =
        proptest::test_runner::Config { rng_seed: RngSeed::Fixed(24), ..Default::default() };
    proptest!(config, |(at in 0..bytes.len(), change in any::<std::num::NonZeroU8>())| {
        let mut changed = bytes.clone();
        changed[at] ^= change.get();
        prop_assert!(calls(changed).is_err());
        prop_assert!(calls(bytes[..at].into()).map_or(at < 200, |count| count < 4));
    });
    Ok(())
}

//! A large file in and out of a local sandbox, from Rust, Python and Node in turns.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use sandplug::{
    Host,
    sandbox::{Files, Home, SandboxPath, SandboxSpec},
};
use sandplug_test_guests::workspace;

use crate::measure::{middle, millis, row, timed};

const MIB: usize = 1 << 20;
const SIZE: usize = 256 * MIB;
const ROUNDS: usize = 11;

/// `folder` is the home, and has the Node package. `python` finds the wheel from there.
pub(crate) async fn run(folder: &Path, mut python: Command) -> Result<()> {
    let host = Host::builder().home(Home::at(folder)).build()?;
    let sandbox = host.provider().create(&SandboxSpec::default()).await?;
    let (files, path) = (sandbox.files(None)?, SandboxPath::parse("big")?);
    let content = Bytes::from(vec![7; SIZE]);

    let scripts = workspace().join("tests/frameworks");
    fs::copy(scripts.join("node/bench-transfer.mjs"), folder.join("transfer.mjs"))?;
    python.arg("-B").arg(scripts.join("python/bench_transfer.py"));
    let mut node = Command::new("node");
    node.arg("transfer.mjs");
    let start = |mut command: Command| {
        command.arg(sandbox.id()).current_dir(folder).env("SANDPLUG_HOME", folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
    };
    let mut others = [("Python", start(python)?), ("Node", start(node)?)];

    for way in ["whole", "streamed"] {
        let (mut direct, mut bridged) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..ROUNDS {
            let (time, size) = timed(transfer(&*files, &path, &content, way)).await?;
            ensure!(size == SIZE, "{size} bytes came back");
            direct.push(time);
            files.remove(&path, false).await?;
            for ((_, script), times) in others.iter_mut().zip(&mut bridged) {
                times.push(ask(script, way)?);
                files.remove(&path, false).await?;
            }
        }
        let direct = middle(direct)?;
        row(&format!("256 MiB in and out, {way}, from Rust"), millis(direct), "");
        for ((name, _), times) in others.iter().zip(bridged) {
            let time = middle(times)?;
            let result = format!("{}: {:.2}", millis(time), direct.div_duration_f64(time));
            row(&format!("From {name}"), result, "0.8 of Rust's speed");
        }
    }
    for (name, mut script) in others {
        ensure!(script.wait()?.success(), "{name} failed");
    }
    Ok(sandbox.destroy().await?)
}

/// Gives how many bytes came back.
async fn transfer(
    files: &dyn Files,
    path: &SandboxPath,
    content: &Bytes,
    way: &str,
) -> Result<usize> {
    if way == "whole" {
        files.write(path, content.clone()).await?;
        return Ok(files.read(path, SIZE).await?.len());
    }
    let pieces = stream::repeat(content.slice(..MIB)).take(SIZE / MIB);
    files.write_stream(path, pieces.map(Ok).boxed()).await?;
    let pieces = files.read_stream(path).await?;
    Ok(pieces.try_fold(0, async |size, piece| Ok(size + piece.len())).await?)
}

/// A script answers the name of a way with the seconds that it took.
fn ask(script: &mut Child, way: &str) -> Result<Duration> {
    let (Some(input), Some(output)) = (&mut script.stdin, &mut script.stdout) else {
        bail!("the script has no pipes");
    };
    writeln!(input, "{way}")?;
    let answer = BufReader::new(output).lines().next().context("the script has ended")??;
    Ok(Duration::try_from_secs_f64(answer.parse()?)?)
}

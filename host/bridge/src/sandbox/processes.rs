//! Commands, background processes and terminals.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use sandplug::sandbox::{
    Bytes, Command, Output, Process, ProcessEvent, Sandbox, Signal, Stdin, Terminal, TerminalSize,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    event::{Answer, Fault, Outcome},
    handle::Object,
    host::With,
    request::Call,
};

const CHUNK_BYTES: usize = 1 << 20;
const SIGNALS: [Signal; 7] = [
    Signal::Hangup,
    Signal::Interrupt,
    Signal::Quit,
    Signal::Kill,
    Signal::User1,
    Signal::User2,
    Signal::Terminate,
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Launch {
    command: Program,
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    user: Option<String>,
    timeout_ms: Option<u64>,
    max_output: Option<usize>,
    /// For `spawn`: its input stays open.
    #[serde(default)]
    open_stdin: bool,
    /// Rows and columns.
    terminal: Option<(u16, u16)>,
    /// For `run`: its output also comes as `output` events, each of which waits for its answer.
    #[serde(default)]
    streams: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a command must be a script or a list of arguments")]
enum Program {
    Script(String),
    Words(Vec<String>),
}

/// What a language asks of a process.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) enum Operation {
    /// Gives the name of a stream with its content, or null at the end.
    Read,
    /// Its content is the input.
    Write,
    CloseStdin,
    Resize {
        rows: u16,
        cols: u16,
    },
    Signal(i32),
    /// Gives what `run` does, with the output that has not been read.
    Wait,
    Detach,
}

/// With what has been dropped before a read, so that the result can count it.
pub(crate) struct OpenProcess {
    process: Process,
    gaps: Mutex<Output>,
}

impl Launch {
    fn into_command(self, input: Option<Bytes>) -> Result<Command, Fault> {
        let mut command = match self.command {
            Program::Script(script) => Command::shell(script),
            Program::Words(words) => Command::new(words),
        };
        command.env = self.env.unwrap_or_default();
        let stdin = input.map(Stdin::Bytes).or(self.open_stdin.then_some(Stdin::Open));
        Ok(command
            .with(self.cwd.map(|cwd| cwd.parse()).transpose()?, Command::cwd)
            .with(self.user, Command::user)
            .with(stdin, Command::stdin)
            .with(self.timeout_ms.map(Duration::from_millis), Command::timeout)
            .with(self.max_output, Command::max_output)
            .with(self.terminal.map(|(rows, cols)| Terminal::new(rows, cols)), Command::terminal))
    }
}

pub(super) async fn run(sandbox: &dyn Sandbox, launch: Launch, call: &Call<'_>) -> Outcome {
    let (streams, mut command) = (launch.streams, launch.into_command(call.content.clone())?);
    let max_output = command.max_output;
    if streams {
        // However little the result is to keep, the callbacks get it all.
        command.max_output = Command::DEFAULT_MAX_OUTPUT;
    }
    let process = sandbox.processes()?.spawn(&command).await?;
    let finishing = async {
        if streams {
            stream(&process, max_output, call).await
        } else {
            Ok(process.finish().await?)
        }
    };
    match call.until_cancelled::<_, Fault>(finishing).await {
        Err(fault) if call.cancel.is_cancelled() => {
            process.signal(Signal::Kill).await?;
            Err(fault)
        }
        output => output.map(result),
    }
}

async fn stream(process: &Process, mut room: usize, call: &Call<'_>) -> Result<Output, Fault> {
    let mut output = Output::default();
    loop {
        let (name, kept, bytes) = match process.read(CHUNK_BYTES).await? {
            ProcessEvent::Stdout(bytes) => ("stdout", &mut output.stdout, bytes),
            ProcessEvent::Stderr(bytes) => ("stderr", &mut output.stderr, bytes),
            ProcessEvent::Exited(status) => {
                output.status = status;
                return Ok(output);
            }
            gap => {
                note_gap(&mut output, &gap);
                continue;
            }
        };
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        kept.extend_from_slice(head);
        room -= head.len();
        output.dropped_bytes += rest.len() as u64;
        call.show(name, bytes).await;
    }
}

fn note_gap(output: &mut Output, event: &ProcessEvent) {
    match event {
        ProcessEvent::Dropped(bytes) => output.dropped_bytes += bytes,
        _ => output.interrupted = true,
    }
}

pub(super) async fn spawn(sandbox: &dyn Sandbox, launch: Launch, call: &Call<'_>) -> Outcome {
    let process = sandbox.processes()?.spawn(&launch.into_command(call.content.clone())?).await?;
    if call.cancel.is_cancelled() {
        process.signal(Signal::Kill).await?;
        return Err(Fault::cancelled());
    }
    Ok(opened(process))
}

pub(super) async fn attach(sandbox: &dyn Sandbox, id: &str) -> Outcome {
    Ok(opened(sandbox.processes()?.attach(id, Command::DEFAULT_MAX_OUTPUT).await?))
}

pub(super) async fn list(sandbox: &dyn Sandbox) -> Outcome {
    let all = sandbox.processes()?.list().await?.into_iter();
    let all = all.map(|it| json!({ "id": it.id, "argv": it.argv, "terminal": it.terminal }));
    Ok(all.collect::<Value>().into())
}

fn opened(process: Process) -> Answer {
    let id = process.id().into();
    Answer::made(id, Object::Process(OpenProcess { process, gaps: Mutex::default() }))
}

/// Its contents are stdout and stderr.
fn result(output: Output) -> Answer {
    let value = json!({
        "exitCode": output.status.code,
        "signal": output.status.signal,
        "timedOut": output.status.timed_out,
        "droppedBytes": output.dropped_bytes,
        "interrupted": output.interrupted,
    });
    Answer::with_contents(value, [output.stdout, output.stderr])
}

impl OpenProcess {
    pub(crate) async fn perform(&self, operation: Operation, call: &Call<'_>) -> Outcome {
        let process = &self.process;
        Ok(match operation {
            Operation::Read => self.read().await?,
            Operation::Write => {
                process.write(call.content.clone().unwrap_or_default()).await?.into()
            }
            Operation::CloseStdin => process.close_stdin().await?.into(),
            Operation::Resize { rows, cols } => {
                process.resize(TerminalSize { rows, cols }).await?.into()
            }
            Operation::Signal(number) => {
                let signal = SIGNALS.into_iter().find(|&signal| signal as i32 == number);
                let unknown =
                    || Fault::usage("the signal must be Linux's number 1, 2, 3, 9, 10, 12 or 15");
                process.signal(signal.ok_or_else(unknown)?).await?.into()
            }
            Operation::Wait => {
                let (mut output, gaps) = (process.finish().await?, self.gaps());
                output.dropped_bytes += gaps.dropped_bytes;
                output.interrupted |= gaps.interrupted;
                result(output)
            }
            Operation::Detach => {
                process.detach();
                ().into()
            }
        })
    }

    async fn read(&self) -> Outcome {
        loop {
            return Ok(match self.process.read(CHUNK_BYTES).await? {
                ProcessEvent::Stdout(bytes) => Answer::with_contents("stdout".into(), [bytes]),
                ProcessEvent::Stderr(bytes) => Answer::with_contents("stderr".into(), [bytes]),
                ProcessEvent::Exited(_) => ().into(),
                gap => {
                    note_gap(&mut self.gaps(), &gap);
                    continue;
                }
            });
        }
    }

    fn gaps(&self) -> MutexGuard<'_, Output> {
        self.gaps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! One process, from its start until its record is final.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::join_all;
use sandplug_sandbox::interpreter::Cell;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Daemon,
    log::{Log, cursor},
};
use crate::{
    daytona::wire::merged,
    machine::{ProcessTable, Stream},
    server::{random_name, timestamp, without},
};

const FRAME_BYTES: usize = 32 << 10;
/// More than a pipe holds. A child that outlives the process may write without end.
const LAST_READS: usize = 64;
pub(super) const KILL: i32 = 9;
pub(super) const SIGNALS: [(&str, i32); 13] = [
    ("SIGHUP", 1),
    ("SIGINT", 2),
    ("SIGQUIT", 3),
    ("SIGILL", 4),
    ("SIGABRT", 6),
    ("SIGBUS", 7),
    ("SIGFPE", 8),
    ("SIGKILL", KILL),
    ("SIGUSR1", 10),
    ("SIGSEGV", 11),
    ("SIGUSR2", 12),
    ("SIGPIPE", 13),
    ("SIGTERM", 15),
];

pub(super) type Outputs = Vec<(&'static str, Arc<Stream>)>;

pub(super) struct Process {
    pub(super) id: String,
    /// The members of its record that never change.
    facts: Value,
    /// The process that leads its family. For a command in a session it is the shell, from its turn on.
    pub(super) leader: OnceLock<u32>,
    pub(super) log: watch::Sender<Log>,
    pub(super) stdin: Mutex<Option<Arc<Stream>>>,
    pub(super) terminal: OnceLock<Arc<Stream>>,
    /// A session's own stdout. Whoever holds it has the turn.
    pub(super) statuses: Mutex<Option<Arc<Stream>>>,
    pub(super) timed_out: OnceLock<()>,
    /// What a process of the kind `code` runs. Any signal interrupts it.
    pub(super) cell: OnceLock<Cell>,
}

impl Process {
    pub(super) fn new(facts: Value, max_log_bytes: usize) -> Self {
        Self {
            id: format!("prc_{}", random_name(16)),
            facts: merged(facts, json!({ "createdAt": timestamp(chrono::Utc::now()) })),
            leader: OnceLock::new(),
            log: watch::Sender::new(Log::new(max_log_bytes)),
            stdin: Mutex::default(),
            terminal: OnceLock::new(),
            statuses: Mutex::default(),
            timed_out: OnceLock::new(),
            cell: OnceLock::new(),
        }
    }

    pub(super) fn fact(&self, name: &str) -> Option<&str> {
        self.facts.get(name)?.as_str()
    }

    pub(super) fn end(&self) -> Option<Value> {
        self.log.borrow().end.clone()
    }

    pub(super) async fn ended(&self) {
        let _ = self.log.subscribe().wait_for(|log| log.end.is_some()).await;
    }

    pub(super) fn record(&self) -> Value {
        let log = self.log.borrow();
        let has_pid = log.end.is_none() && self.fact("sessionId").is_none();
        let changing = json!({
            "id": self.id,
            "state": if log.end.is_some() { "terminal" } else { "running" },
            "pid": self.leader.get().filter(|_| has_pid),
            "truncatedHead": log.evicted > 0,
            "firstAvailableCursor": log.first_available(),
            "lastCursor": (log.last() > 0).then(|| cursor(log.last())),
        });
        let record =
            merged(merged(self.facts.clone(), changing), log.end.clone().unwrap_or_default());
        without(record, Value::is_null)
    }

    /// Signals its whole family, itself first.
    pub(super) async fn signal(&self, daemon: &Daemon, signal: i32) {
        self.cell.get().into_iter().for_each(Cell::interrupt);
        let (agent, Some(&leader)) = (&daemon.guest.agent, self.leader.get()) else { return };
        // A kill goes on until no member has had the time to fork.
        for _ in 0..if signal == KILL { 3 } else { 1 } {
            let Ok(table) = ProcessTable::read(agent).await else { return };
            let mut family: Vec<_> = table.family(leader).into_iter().collect();
            family.sort_by_key(|&pid| pid != leader);
            for pid in family {
                let _ = agent.call(&["signal", &pid.to_string(), &signal.to_string()]).await;
            }
        }
    }

    /// Logs `outputs` until `exit` says how it ended, and kills it at its timeout.
    pub(super) async fn attend(
        &self,
        daemon: &Daemon,
        outputs: Outputs,
        exit: impl Future<Output = Value>,
    ) {
        let exited = CancellationToken::new();
        let reading = join_all(outputs.iter().map(|(channel, stream)| async {
            let keep = |bytes| self.log.send_modify(|log| log.push(channel, bytes));
            while let Some(Some(bytes)) = exited.run_until_cancelled(stream.read(FRAME_BYTES)).await
            {
                keep(bytes);
                tokio::task::yield_now().await;
            }
            std::iter::from_fn(|| stream.read_now(FRAME_BYTES)).take(LAST_READS).for_each(keep);
        }));
        let killing = exited.run_until_cancelled(async {
            let millis =
                self.facts.get("timeoutMs").and_then(Value::as_u64).filter(|&it| it > 0)?;
            tokio::time::sleep(Duration::from_millis(millis)).await;
            self.timed_out.set(()).ok()
        });
        let killing = async {
            if killing.await.flatten().is_some() {
                self.signal(daemon, KILL).await;
            }
        };
        let waiting = async {
            let _at_the_end = exited.drop_guard_ref();
            exit.await
        };
        let (mut end, ..) = tokio::join!(waiting, reading, killing);
        if self.timed_out.get().is_some() {
            end = merged(end, json!({ "reason": "timed_out" }));
        }
        self.log.send_modify(|log| log.end = Some(end));
        // What it left running must not die of a broken pipe.
        for (_, stream) in outputs {
            tokio::spawn(async move { while stream.read(FRAME_BYTES).await.is_some() {} });
        }
    }
}

/// The members of a record for a raw status, if there is one.
pub(super) fn ending(status: Option<i32>, codes_with_signals: bool) -> Value {
    let status = status.map(ExitStatus::from_raw);
    let end = match (status.and_then(|it| it.code()), status.and_then(|it| it.signal())) {
        (Some(code), _) => json!({ "reason": "exited", "exitCode": code }),
        (_, Some(number)) => json!({
            "reason": "signaled",
            "signal": SIGNALS.iter().find(|it| it.1 == number).map_or("SIGABRT", |it| it.0),
            "exitCode": codes_with_signals.then_some(128 + number),
        }),
        _ => json!({ "reason": "lost" }),
    };
    without(end, Value::is_null)
}

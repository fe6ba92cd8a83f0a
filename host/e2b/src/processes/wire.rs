//! The messages of envd's `Process` service. Whatever is zero or empty may be left out.

use std::collections::BTreeMap;

use bytes::Bytes;
use sandplug_sandbox::{ExitStatus, TerminalSize};
use serde::{Deserialize, Serialize};

use crate::envd::wire::bytes as base64;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Config {
    pub(super) cmd: String,
    pub(super) args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) envs: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cwd: Option<String>,
}

impl Config {
    pub(super) fn new(argv: &[&str]) -> Self {
        let mut words = argv.iter().copied().map(String::from);
        Self { cmd: words.next().unwrap_or_default(), args: words.collect(), ..Self::default() }
    }
}

#[derive(Serialize)]
pub(super) struct Start {
    pub(super) process: Config,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pty: Option<Pty>,
    /// Left out, it would mean open.
    pub(super) stdin: bool,
}

#[derive(Serialize)]
pub(super) struct Pty {
    size: Size,
}

#[derive(Serialize)]
struct Size {
    cols: u16,
    rows: u16,
}

impl From<TerminalSize> for Pty {
    fn from(TerminalSize { rows, cols }: TerminalSize) -> Self {
        Self { size: Size { cols, rows } }
    }
}

/// A request about one process.
#[derive(Serialize)]
pub(super) struct ProcessRequest<'a> {
    process: Pid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) input: Option<Keys<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pty: Option<Pty>,
}

impl ProcessRequest<'_> {
    pub(super) fn pid(pid: u32) -> Self {
        Self { process: Pid { pid }, input: None, pty: None }
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Pid {
    pub(super) pid: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Keys<'a> {
    Stdin(#[serde(serialize_with = "base64::serialize")] &'a [u8]),
    Pty(#[serde(serialize_with = "base64::serialize")] &'a [u8]),
}

#[derive(Deserialize, Serialize)]
pub(super) struct Empty {}

#[derive(Deserialize)]
pub(super) struct Listing {
    #[serde(default)]
    pub(super) processes: Vec<Listed>,
}

#[derive(Deserialize)]
pub(super) struct Listed {
    pub(super) pid: u32,
    #[serde(default)]
    pub(super) config: Config,
}

#[derive(Deserialize)]
pub(super) struct Message {
    #[serde(default)]
    pub(super) event: Event,
}

/// A keepalive, or an event of a kind that we don't know, has none of these.
#[derive(Default, Deserialize)]
pub(super) struct Event {
    pub(super) start: Option<Pid>,
    pub(super) data: Option<Data>,
    pub(super) end: Option<End>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Data {
    #[serde(with = "base64", alias = "pty")]
    pub(super) stdout: Bytes,
    #[serde(with = "base64")]
    pub(super) stderr: Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct End {
    exit_code: i32,
    exited: bool,
    status: String,
}

/// Go's names for the signals from 1 up. Only the name comes over the wire.
const SIGNALS: [&str; 15] = [
    "hangup",
    "interrupt",
    "quit",
    "illegal instruction",
    "trace/breakpoint trap",
    "aborted",
    "bus error",
    "floating point exception",
    "killed",
    "user defined signal 1",
    "segmentation fault",
    "user defined signal 2",
    "broken pipe",
    "alarm clock",
    "terminated",
];

impl End {
    /// A missing code means 0 only beside `exited`.
    pub(super) fn status(&self) -> ExitStatus {
        let name = self.status.trim_start_matches("signal: ").trim_end_matches(" (core dumped)");
        ExitStatus {
            code: self.exited.then_some(self.exit_code),
            signal: (1..)
                .zip(SIGNALS)
                .find_map(|(number, known)| (known == name).then_some(number)),
            timed_out: false,
        }
    }
}

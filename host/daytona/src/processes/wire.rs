//! What the toolbox says of a process.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_sandbox::{Bytes, Command, ExitStatus, ProcessInfo, Result, Signal};
use serde::Deserialize;

use super::wrapper;
use crate::http::DAYTONA;

/// By their Linux numbers, from 1.
const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) id: String,
    pub(super) kind: String,
    state: String,
    argv: Option<Vec<String>>,
    shell_command: Option<String>,
    session_id: Option<String>,
    exit_code: Option<i32>,
    signal: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) last_cursor: Option<String>,
    pub(super) logs: Option<Page>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    pub(super) frames: Vec<Frame>,
    pub(super) eof: bool,
    pub(super) truncated_head: bool,
}

#[derive(Deserialize)]
pub(super) struct Frame {
    pub(super) cursor: String,
    pub(super) channel: String,
    data: String,
}

#[derive(Deserialize)]
pub(super) struct Listing {
    pub(super) items: Vec<Record>,
}

impl Record {
    pub(super) fn has_ended(&self) -> bool {
        self.state == "terminal"
    }

    pub(super) fn never_ran(&self) -> bool {
        self.has_ended() && self.reason.as_deref() == Some("failed")
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.kind == "pty"
    }

    pub(super) fn is_raw(&self) -> bool {
        self.argv.as_deref().and_then(wrapper::unwrap).is_some_and(|(_, is_raw)| is_raw)
    }

    /// None until it has ended. A code that comes with a signal or a timeout is not the program's.
    pub(super) fn status(&self) -> Option<ExitStatus> {
        let name = self.signal.as_deref().map(|name| name.trim_start_matches("SIG"));
        let signal = (1..).zip(SIGNALS).find(|&(_, known)| Some(known) == name).map(|it| it.0);
        let timed_out = self.reason.as_deref() == Some("timed_out");
        let code = self.exit_code.filter(|_| name.is_none() && !timed_out);
        self.has_ended().then_some(ExitStatus { code, signal, timed_out })
    }

    /// None unless it is a command that a caller started.
    pub(super) fn into_info(self) -> Option<ProcessInfo> {
        let argv = match (&self.argv, &self.shell_command, &self.session_id) {
            (Some(argv), ..) => wrapper::unwrap(argv)?.0.to_vec(),
            (_, Some(script), Some(_)) => {
                Command::shell(script).argv().into_iter().map(Into::into).collect()
            }
            _ => return None,
        };
        let mut info = ProcessInfo::new(&self.id, argv, self.is_terminal());
        info.session = self.session_id;
        Some(info)
    }
}

impl Frame {
    pub(super) fn bytes(&self) -> Result<Bytes> {
        let bytes = BASE64_STANDARD.decode(&self.data);
        bytes.map(Bytes::from).map_err(|_| DAYTONA.malformed("output that is not base64"))
    }
}

pub(super) fn signal_name(signal: Signal) -> String {
    format!("SIG{}", SIGNALS.get(signal as usize - 1).unwrap_or(&"KILL"))
}

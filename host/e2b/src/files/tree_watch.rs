//! A recursive watch, by a script of our own.
//!
//! envd's deadlocks when folders come and go, and names wrong paths after a folder has moved.

use std::io::ErrorKind;

use bytes::BytesMut;
use sandplug_remote::changes::Queue;
use sandplug_sandbox::{ChangeKind, Failure, FailureKind, Output, Result, SandboxPath, feature};

use super::{
    E2bFiles,
    failures::{failure, known_failure},
};
use crate::{
    envd::EnvdError,
    http::malformed,
    processes::{LeasedProgram, Progress},
};

/// Perl is the one language with system calls that every Debian and Ubuntu image has.
const SCRIPT: &str = include_str!("tree_watch.pl");
const MAX_RECORD_BYTES: usize = 64 << 10;
const NO_SUCH_PROGRAM: i32 = 127;

pub(super) struct TreeWatch {
    program: LeasedProgram,
    folder: SandboxPath,
    unread: BytesMut,
}

impl TreeWatch {
    /// Returns once it is watching.
    pub(super) async fn open(files: &E2bFiles, folder: &SandboxPath) -> Result<Self> {
        let argv = ["env", "-i", "PATH=/usr/bin:/bin", "perl", "-e", SCRIPT, folder.as_str()];
        let program = LeasedProgram::start(&files.envd, &argv, files.user.as_deref()).await?;
        let mut watch = Self { program, folder: folder.clone(), unread: BytesMut::new() };
        watch.record().await?;
        Ok(watch)
    }

    pub(super) async fn relay_next(&mut self, queue: &mut Queue) -> Result<(), EnvdError> {
        let (letter, path) = self.record().await?;
        match letter {
            b'a' => queue.push(ChangeKind::Attributes, path),
            b'c' => queue.push(ChangeKind::Created, path),
            b'm' => queue.push(ChangeKind::Renamed, path),
            b'r' => queue.push(ChangeKind::Removed, path),
            b'w' => queue.push(ChangeKind::Written, path),
            _ => queue.overflow(),
        }
        Ok(())
    }

    async fn record(&mut self) -> Result<(u8, String), EnvdError> {
        loop {
            if let Some(end) = memchr::memchr(0, &self.unread) {
                let [letter, path @ .., _] = &*self.unread.split_to(end + 1) else { continue };
                return Ok((*letter, String::from_utf8_lossy(path).into_owned()));
            }
            if self.unread.len() > MAX_RECORD_BYTES {
                return Err(malformed("a file change whose path is too long").into());
            }
            match self.program.next().await? {
                Progress::Printed(bytes) => self.unread.extend_from_slice(&bytes),
                Progress::Ended(output) => return Err(self.explain(&output).into()),
            }
        }
    }

    fn explain(&self, output: &Output) -> Failure {
        if output.status.code == Some(NO_SUCH_PROGRAM) {
            let message = "on E2B a recursive watch needs `perl`; add it to the template";
            return Failure::new(FailureKind::Unsupported, feature::FILES_WATCH, message);
        }
        let words = String::from_utf8_lossy(&output.stderr);
        known_failure(&self.folder, &words).unwrap_or_else(|| {
            let reason = format!("the watch has ended: {:.200}", words.trim().escape_debug());
            failure(&self.folder, ErrorKind::Other, &reason)
        })
    }
}

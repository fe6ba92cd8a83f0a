//! What envd has no call for, done by the sandbox's own programs, as the user.
//!
//! No shell reads the arguments, and a path is absolute, so it cannot pass for an option.

use std::{collections::HashMap, io::ErrorKind};

use sandplug_remote::finding::Programs;
use sandplug_sandbox::{Entry, EntryKind, Output, Result, SandboxPath};

use super::{
    E2bFiles,
    failures::{check_mode, check_target, failure, from_stderr},
};

/// With the longest paths and targets, this many fit in a command line and in its output.
const LINKS_PER_COMMAND: usize = 100;
const NO_SUCH_PROGRAM: i32 = 127;

impl E2bFiles {
    /// Gives a mode to `path` and to `others`. A failure names only `path`.
    pub(super) async fn set_mode(
        &self,
        path: &SandboxPath,
        others: &[&str],
        mode: u32,
    ) -> Result<()> {
        check_mode(path, mode)?;
        // With fewer than five digits, a folder would keep its setuid and setgid bits.
        let mode = format!("{mode:05o}");
        self.change(path, "chmod", &[&[&mode, path.as_str()], others].concat()).await
    }

    /// Removes a file, a link or an empty folder.
    pub(super) async fn remove_one(&self, path: &SandboxPath) -> Result<()> {
        self.change(path, "rm", &["-d", path.as_str()]).await
    }

    /// Creates or replaces a link in a folder that exists.
    pub(super) async fn link(&self, path: &SandboxPath, target: &str) -> Result<()> {
        check_target(path, target)?;
        self.change(path, "ln", &["-sfT", "--", target, path.as_str()]).await
    }

    /// Gives each link its target as it was written, unless it has gone or is hidden from the user.
    pub(super) async fn read_links(&self, entries: &mut [Entry]) -> Result<()> {
        let mut links: Vec<_> =
            entries.iter_mut().filter(|entry| entry.kind == EntryKind::Symlink).collect();
        for links in links.chunks_mut(LINKS_PER_COMMAND) {
            let Some(first) = links.first() else { continue };
            // `readlink` would not say which of several links it had skipped.
            let mut arguments = vec!["find"];
            arguments.extend(links.iter().map(|link| link.path.as_str()));
            arguments.extend(["-maxdepth", "0", "-type", "l", "-printf", r"%p\0%l\0"]);
            let output = self.program(&first.path, &arguments).await?;
            if output.dropped_bytes > 0 || output.interrupted || output.status.code.is_none() {
                return Err(failure(
                    &first.path,
                    ErrorKind::Other,
                    "`find` ended early in the sandbox; try again",
                ));
            }

            let printed = String::from_utf8_lossy(&output.stdout);
            let mut fields = printed.split('\0');
            let targets: HashMap<_, _> =
                std::iter::from_fn(|| fields.next().zip(fields.next())).collect();
            for link in links {
                link.target = targets.get(link.path.as_str()).map(|&target| target.to_owned());
            }
        }
        Ok(())
    }

    async fn change(&self, path: &SandboxPath, program: &str, arguments: &[&str]) -> Result<()> {
        let output = self.program(path, &[&[program], arguments].concat()).await?;
        if output.status.success() { Ok(()) } else { Err(from_stderr(path, &output.stderr)) }
    }
}

impl Programs for E2bFiles {
    async fn program(&self, path: &SandboxPath, argv: &[&str]) -> Result<Output> {
        let output = self.processes.utility(argv, self.user.as_deref()).await?;
        if output.status.code == Some(NO_SUCH_PROGRAM) {
            let program = argv.first().unwrap_or(&"");
            let reason = format!("this needs `{program}` in the sandbox; add it to the template");
            return Err(failure(path, ErrorKind::Other, &reason));
        }
        Ok(output)
    }
}

//! A sandbox's files: the toolbox's own calls for content, and small commands for the rest.
//!
//! What the toolbox does with links, missing parents and existing paths is not published.

mod bulk;
mod replacing;
mod transfer;
mod watch;

use std::io::ErrorKind;

use sandplug_remote::{
    entries,
    file_failures::{
        check_depth, check_mode, check_target, failure, from_stderr, invalid, of_kind, refuse_root,
    },
    finding::{self, Programs},
    writing,
};
use sandplug_sandbox::{
    ByteStream, Bytes, ChangeStream, Entry, Failure, Files, NewFile, Output, Result, SandboxPath,
    TextMatch, async_trait,
};

use crate::{DaytonaProcesses, http::Error, toolbox::Toolbox};

const NO_SUCH_PROGRAM: i32 = 127;

/// The files of a Daytona sandbox. Its methods come from [`Files`].
///
/// A streamed transfer may take any time in all. It fails once the sandbox has
/// kept it waiting for the request timeout.
#[derive(Clone)]
pub struct DaytonaFiles {
    toolbox: Toolbox,
}

impl DaytonaFiles {
    pub(crate) fn new(toolbox: Toolbox) -> Self {
        Self { toolbox }
    }

    /// Returns what the program printed.
    async fn change(&self, path: &SandboxPath, argv: &[&str]) -> Result<Vec<u8>> {
        let output = self.program(path, argv).await?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(from_stderr(path, &output.stderr))
        }
    }

    async fn script(
        &self,
        path: &SandboxPath,
        script: &str,
        arguments: &[&str],
    ) -> Result<Vec<u8>> {
        self.change(path, &[&["sh", "-c", script, "sh"], arguments].concat()).await
    }

    /// Gives a mode to `path` and to `others`. A failure names only `path`.
    async fn set_mode(&self, path: &SandboxPath, others: &[&str], mode: u32) -> Result<()> {
        check_mode(path, mode)?;
        // With fewer than five digits, a folder would keep its setuid and setgid bits.
        let mode = format!("{mode:05o}");
        self.change(path, &[&["chmod", &mode, path.as_str()], others].concat()).await.map(drop)
    }

    /// The `file.*` failure for a refusal, whose own words are not published.
    async fn explain(&self, path: &SandboxPath, error: Error) -> Failure {
        match error.code() {
            "FILE_NOT_FOUND" => of_kind(path, ErrorKind::NotFound),
            "FILE_ACCESS_DENIED" => of_kind(path, ErrorKind::PermissionDenied),
            "INVALID_FILE_PATH" => match self.program(path, &["test", "-d", path.as_str()]).await {
                Ok(test) if test.status.success() => of_kind(path, ErrorKind::IsADirectory),
                _ => invalid(path, "Daytona does not accept this kind of path for this operation"),
            },
            _ => match error {
                Error::Refused(refusal) if refusal.is_from_sandbox() => {
                    sandplug_remote::file_failures::diagnose(path, &refusal.message)
                }
                error => error.into(),
            },
        }
    }
}

impl Programs for DaytonaFiles {
    /// Paths are arguments, and absolute, so they pass for neither code nor options.
    async fn program(&self, path: &SandboxPath, argv: &[&str]) -> Result<Output> {
        let output = DaytonaProcesses::new(self.toolbox.clone()).utility(argv).await?;
        if output.status.code == Some(NO_SUCH_PROGRAM) {
            let reason =
                "this needs coreutils, findutils and grep in the sandbox; add them to the template";
            return Err(failure(path, ErrorKind::Other, reason));
        }
        Ok(output)
    }
}

#[async_trait]
impl Files for DaytonaFiles {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        self.download(path).await
    }

    async fn read_many(&self, paths: &[SandboxPath], max_bytes: usize) -> Vec<Result<Vec<u8>>> {
        self.download_many(paths, max_bytes).await
    }

    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        writing::write_stream(self, path, content).await
    }

    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        writing::write(self, path, content).await
    }

    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        writing::write_many(self, &files).await
    }

    /// By `find`, like a listing: the toolbox gives no link's target, and stops at 10,000 entries.
    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        entries::describe(self, path).await
    }

    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        check_depth(path, depth)?;
        entries::list(self, path, depth).await
    }

    async fn make_dir(&self, path: &SandboxPath) -> Result<()> {
        self.change(path, &["mkdir", "-p", path.as_str()]).await.map(drop)
    }

    async fn rename(&self, source: &SandboxPath, destination: &SandboxPath) -> Result<()> {
        refuse_root(source)?;
        let parent = refuse_root(destination)?;
        match destination.relative_to(source) {
            Some("") => return entries::describe(self, source).await.map(drop),
            Some(_) => return Err(invalid(source, "it cannot be moved into itself")),
            None => {}
        }
        // A missing source makes no folders.
        let script = r#"ls -d "$1" > /dev/null && mkdir -p "$3" && exec mv -fT "$1" "$2""#;
        let arguments = [source, destination, &parent].map(SandboxPath::as_str);
        self.script(source, script, &arguments).await.map(drop)
    }

    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()> {
        refuse_root(path)?;
        self.change(path, &["rm", if recursive { "-r" } else { "-d" }, path.as_str()])
            .await
            .map(drop)
    }

    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()> {
        self.set_mode(path, &[], mode).await
    }

    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()> {
        let parent = refuse_root(path)?;
        check_target(path, target)?;
        let script = r#"mkdir -p "$1" && exec ln -sfT -- "$2" "$3""#;
        self.script(path, script, &[parent.as_str(), target, path.as_str()]).await.map(drop)
    }

    async fn watch(&self, path: &SandboxPath, recursive: bool) -> Result<ChangeStream> {
        self.start_watch(path, recursive).await
    }

    async fn find_text(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        finding::find_text(self, folder, text, max_matches).await
    }

    async fn find_names(&self, folder: &SandboxPath, pattern: &str) -> Result<Vec<SandboxPath>> {
        finding::find_names(self, folder, pattern).await
    }

    async fn replace_text(
        &self,
        paths: &[SandboxPath],
        old: &str,
        new: &str,
    ) -> Result<Vec<Result<()>>> {
        self.replace(paths, old, new).await
    }
}

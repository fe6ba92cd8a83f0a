//! The trait of a provider that has files.

use std::io;

use async_trait::async_trait;

use bytes::Bytes;

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    ByteStream, ChangeStream, Entry, Failure, FailureKind, NewFile, Result, SandboxPath, TextMatch,
    check_pattern, feature, finding,
};

/// A sandbox's files, as one user.
///
/// Failures carry the codes of [`Failure::file`]. Links are followed, inside the
/// sandbox, except in the last part of the path for `stat`, `rename` and `remove`.
#[async_trait]
pub trait Files: Send + Sync + 'static {
    /// Opens a file for reading. A missing one fails here, not in the stream.
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream>;

    /// Creates or replaces a file and creates its parents. Returns its size.
    ///
    /// The file has its old content until all of the new has come, so a failure loses nothing. It
    /// keeps its mode, its owner and its other names. If `content` fails, so does this.
    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64>;

    /// Describes a path.
    async fn stat(&self, path: &SandboxPath) -> Result<Entry>;

    /// Lists a folder to `depth` levels (1 is its own entries), sorted by path,
    /// without entering the links in it.
    ///
    /// A depth of 0 is `file.invalid`. More than [`MAX_ENTRIES`](crate::MAX_ENTRIES), or many MiB of paths, are a limit,
    /// with the code `file.too-many`.
    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>>;

    /// Creates a folder and its parents. Succeeds if the folder exists, and is
    /// `file.exists` if something else does.
    async fn make_dir(&self, path: &SandboxPath) -> Result<()>;

    /// Moves a path, replacing a file at `destination` and creating its parents.
    async fn rename(&self, source: &SandboxPath, destination: &SandboxPath) -> Result<()>;

    /// Removes a path, which must exist. A folder that is not empty needs
    /// `recursive`, and `/` is `file.invalid`.
    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()>;

    /// Sets the permission bits.
    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()>;

    /// Creates a link to `target` and its parents, replacing a file or a link at `path`.
    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()>;

    /// Reports the changes under a folder, from the moment that this returns.
    ///
    /// Changes that are not read are kept in bounded memory, then reported as an overflow.
    async fn watch(&self, path: &SandboxPath, recursive: bool) -> Result<ChangeStream> {
        let _ = (path, recursive);
        Err(Failure::unsupported(feature::FILES_WATCH, "list the folder again instead"))
    }

    /// Returns a whole file. One larger than `max_bytes` is `file.too-large`.
    async fn read(&self, path: &SandboxPath, max_bytes: usize) -> Result<Vec<u8>> {
        let mut chunks = self.read_stream(path).await?;
        let mut content = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            if content.len() + chunk.len() > max_bytes {
                let reason = format!("larger than {max_bytes} bytes; read it as a stream");
                return Err(Failure::file(
                    path,
                    &io::Error::new(io::ErrorKind::FileTooLarge, reason),
                ));
            }
            content.extend_from_slice(&chunk);
        }
        Ok(content)
    }

    /// Returns several files, within `max_bytes` in all, with a result for each.
    async fn read_many(&self, paths: &[SandboxPath], mut max_bytes: usize) -> Vec<Result<Vec<u8>>> {
        let mut results = Vec::with_capacity(paths.len());
        for path in paths {
            let content = self.read(path, max_bytes).await;
            max_bytes -= content.as_ref().map_or(0, Vec::len);
            results.push(content);
        }
        results
    }

    /// The first `max_matches` lines that hold `text`, in the files under a folder, by path and line.
    ///
    /// Links are not followed, and what cannot be read is skipped. Binary files may be skipped too.
    async fn find_text(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        finding::text(self, folder, text, max_matches).await
    }

    /// The paths under a folder whose last part fits a pattern with `*` and `?`, sorted.
    ///
    /// Links are not entered. The limit is that of [`list`](Self::list).
    async fn find_names(&self, folder: &SandboxPath, pattern: &str) -> Result<Vec<SandboxPath>> {
        finding::names(self, folder, pattern).await
    }

    /// Replaces every `old` with `new` in each file, with a result for each. None need be there.
    ///
    /// A provider may refuse a file, or a result, of over 64 MiB as `file.too-large`.
    async fn replace_text(
        &self,
        paths: &[SandboxPath],
        old: &str,
        new: &str,
    ) -> Result<Vec<Result<()>>> {
        check_pattern(old)?;
        let mut results = Vec::with_capacity(paths.len());
        for path in paths {
            results.push(finding::replace(self, path, old, new).await);
        }
        Ok(results)
    }

    /// Creates or replaces a file, and creates its parents.
    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        self.write_stream(path, stream::iter([Ok(content)]).boxed()).await.map(drop)
    }

    /// Writes several files in order, with a result for each.
    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(files.len());
        for NewFile { path, content, mode } in files {
            results.push(match (self.write(&path, content).await, mode) {
                (Ok(()), Some(mode)) => self.chmod(&path, mode).await,
                (written, _) => written,
            });
        }
        results
    }

    /// Whether [`stat`](Self::stat) finds it.
    async fn exists(&self, path: &SandboxPath) -> Result<bool> {
        match self.stat(path).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(false),
            Err(failure) if failure.code() == "file.not-dir" => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}

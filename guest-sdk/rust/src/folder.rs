//! Folders of the host that the embedder has granted.

use crate::{
    Copied, CopiedRepository, Entry, Failure, Files,
    files::{MAX_CALL_BYTES, text},
    host::folders,
};

/// A folder of the host, granted by name.
///
/// Paths are relative to the folder, which is `.`, and cannot leave it. Reads and
/// writes move at most 16 MiB; copies have no such limit.
#[derive(Debug)]
pub struct Folder(folders::Folder);

impl Folder {
    /// Opens a granted folder.
    pub fn open(name: &str) -> Result<Self, Failure> {
        Ok(Self(folders::open(name)?))
    }

    /// Returns a whole file.
    pub fn read(&self, path: &str) -> Result<Vec<u8>, Failure> {
        Ok(self.0.read(path, MAX_CALL_BYTES)?)
    }

    /// Returns a whole file as text. One that is not UTF-8 fails with the code `file.not-text`.
    pub fn read_to_string(&self, path: &str) -> Result<String, Failure> {
        text(path, self.read(path)?)
    }

    /// Creates or replaces a file, and creates its parents.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<(), Failure> {
        Ok(self.0.write(path, content.as_ref())?)
    }

    /// Lists a folder's own entries, sorted by name.
    pub fn list_dir(&self, path: &str) -> Result<Vec<Entry>, Failure> {
        Ok(self.0.list_dir(path)?)
    }

    /// Copies a file or a tree into a sandbox, with its modes and links.
    ///
    /// The bytes never pass through the plugin.
    pub fn copy_to_sandbox(
        &self,
        source: &str,
        files: &Files,
        destination: &str,
        options: &CopyOptions,
    ) -> Result<Copied, Failure> {
        Ok(self.0.copy_to_sandbox(source, &files.0, destination, options.to_wit())?)
    }

    /// Like [`copy_to_sandbox`](Self::copy_to_sandbox), without a working tree's usual secrets.
    ///
    /// What git ignores and does not track is left out, unless `include_ignored`. Each `.git` goes
    /// in with its history, and without credentials, hooks or reflogs.
    pub fn copy_repository_to_sandbox(
        &self,
        source: &str,
        files: &Files,
        destination: &str,
        options: &CopyOptions,
        include_ignored: bool,
    ) -> Result<CopiedRepository, Failure> {
        let options = options.to_wit();
        Ok(self.0.copy_repository_to_sandbox(
            source,
            &files.0,
            destination,
            options,
            include_ignored,
        )?)
    }

    /// Copies a file or a tree out of a sandbox.
    ///
    /// Strips setuid and setgid bits, and refuses links that lead out of the tree.
    pub fn copy_from_sandbox(
        &self,
        files: &Files,
        source: &str,
        destination: &str,
        options: &CopyOptions,
    ) -> Result<Copied, Failure> {
        Ok(self.0.copy_from_sandbox(&files.0, source, destination, options.to_wit())?)
    }
}

/// Settings for copying a tree.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CopyOptions {
    excluded: Vec<String>,
}

impl CopyOptions {
    /// Copies everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out what `.gitignore`-style patterns match, such as `target/`.
    pub fn exclude(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.excluded.extend(patterns.into_iter().map(Into::into));
        self
    }

    fn to_wit(&self) -> folders::CopyOptions {
        let options = folders::CopyOptions::new();
        for pattern in &self.excluded {
            options.exclude(pattern);
        }
        options
    }
}

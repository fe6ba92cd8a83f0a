//! A sandbox's files.

use std::time::SystemTime;

use crate::{
    CHUNK_BYTES, Entry, Failure, FailureKind, NewFile, Reader, Sandbox, TextMatch, Watcher, Writer,
    host::files, time::moment,
};

/// The most that one host call moves.
pub(crate) const MAX_CALL_BYTES: u32 = 16 << 20;
const TOO_LARGE: &str = "file.too-large";

/// The files of one sandbox, as one user, or those of a volume.
///
/// In a sandbox, a relative path, or one that starts with `~/`, is under `/home/user`.
#[derive(Debug)]
pub struct Files(pub(crate) files::Filesystem);

impl Files {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        Self(files::Filesystem::new(&sandbox.0))
    }

    /// Returns a whole file, of any size that fits the plugin's memory.
    pub fn read(&self, path: &str) -> Result<Vec<u8>, Failure> {
        self.read_at_most(path, u32::MAX)
    }

    /// Returns a whole file. One larger than `max_bytes` fails with the code `file.too-large`.
    pub fn read_at_most(&self, path: &str, max_bytes: u32) -> Result<Vec<u8>, Failure> {
        match self.0.read(path, max_bytes.min(MAX_CALL_BYTES)) {
            Err(failure) if failure.code == TOO_LARGE && max_bytes > MAX_CALL_BYTES => {
                self.read_in_chunks(path, max_bytes)
            }
            result => Ok(result?),
        }
    }

    fn read_in_chunks(&self, path: &str, max_bytes: u32) -> Result<Vec<u8>, Failure> {
        let reader = self.0.open_reader(path)?;
        let mut content = Vec::new();
        loop {
            let chunk = reader.read(CHUNK_BYTES)?;
            if chunk.is_empty() {
                return Ok(content);
            }
            if content.len() + chunk.len() > max_bytes as usize {
                let message = format!("{path}: larger than {max_bytes} bytes");
                return Err(Failure::new(FailureKind::Limit, TOO_LARGE, message));
            }
            content.extend(chunk);
        }
    }

    /// Returns a whole file as text. One that is not UTF-8 fails with the code `file.not-text`.
    pub fn read_to_string(&self, path: &str) -> Result<String, Failure> {
        text(path, self.read(path)?)
    }

    /// Reads several files at once, within 16 MiB in all, with a result for each.
    pub fn read_many(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Vec<Result<Vec<u8>, Failure>>, Failure> {
        let paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        Ok(each(self.0.read_many(&paths, MAX_CALL_BYTES)?))
    }

    /// Creates or replaces a file of any size, and creates its parents.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<(), Failure> {
        let content = content.as_ref();
        if content.len() <= MAX_CALL_BYTES as usize {
            return Ok(self.0.write(path, content)?);
        }
        let writer = self.0.open_writer(path)?;
        content.chunks(CHUNK_BYTES as usize).try_for_each(|chunk| writer.write(chunk))?;
        writer.finish()?;
        Ok(())
    }

    /// Writes several files at once, within 16 MiB in all, with a result for each.
    ///
    /// If one is denied, none is written.
    pub fn write_many(&self, files: &[NewFile]) -> Result<Vec<Result<(), Failure>>, Failure> {
        Ok(each(self.0.write_many(files)?))
    }

    /// Starts to read a file.
    pub fn open(&self, path: &str) -> Result<Reader, Failure> {
        Ok(Reader(self.0.open_reader(path)?))
    }

    /// Starts to create or replace a file.
    pub fn create(&self, path: &str) -> Result<Writer, Failure> {
        Ok(Writer(self.0.open_writer(path)?))
    }

    /// Lists a folder's own entries, sorted by name.
    pub fn list_dir(&self, path: &str) -> Result<Vec<Entry>, Failure> {
        self.walk(path, 1)
    }

    /// Lists a folder to `depth` levels, sorted by path. More than 100,000 entries fail as `limit`.
    pub fn walk(&self, path: &str, depth: u32) -> Result<Vec<Entry>, Failure> {
        Ok(self.0.list_dir(path, depth)?)
    }

    /// Describes a path. A link is described, not followed.
    pub fn stat(&self, path: &str) -> Result<Entry, Failure> {
        Ok(self.0.stat(path)?)
    }

    /// Whether [`stat`](Self::stat) would find it.
    pub fn exists(&self, path: &str) -> Result<bool, Failure> {
        Ok(self.0.exists(path)?)
    }

    /// Creates a folder and its parents. Succeeds if the folder exists.
    pub fn create_dir_all(&self, path: &str) -> Result<(), Failure> {
        Ok(self.0.make_dir(path)?)
    }

    /// Moves a path, replacing a file at `destination` and creating its parents.
    pub fn rename(&self, source: &str, destination: &str) -> Result<(), Failure> {
        Ok(self.0.rename(source, destination)?)
    }

    /// Removes a file, a link or an empty folder.
    pub fn remove(&self, path: &str) -> Result<(), Failure> {
        Ok(self.0.remove(path, false)?)
    }

    /// Removes a path and everything under it.
    pub fn remove_all(&self, path: &str) -> Result<(), Failure> {
        Ok(self.0.remove(path, true)?)
    }

    /// Sets the permission bits, such as `0o755`.
    pub fn chmod(&self, path: &str, mode: u32) -> Result<(), Failure> {
        Ok(self.0.chmod(path, mode)?)
    }

    /// The first `max_matches` lines, and at most 1,000, that hold `text`, in the files under a folder.
    ///
    /// Links are not followed, and what cannot be read is skipped. Binary files may be skipped too.
    pub fn find_text(
        &self,
        path: &str,
        text: &str,
        max_matches: u32,
    ) -> Result<Vec<TextMatch>, Failure> {
        Ok(self.0.find_text(path, text, max_matches)?)
    }

    /// The paths under a folder whose last part fits a pattern with `*` and `?`, sorted.
    pub fn find_names(&self, path: &str, pattern: &str) -> Result<Vec<String>, Failure> {
        Ok(self.0.find_names(path, pattern)?)
    }

    /// Replaces every `old` with `new` in each file, with a result for each.
    ///
    /// Needs `files.read` too. If one is denied, none is changed.
    pub fn replace_text(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
        old: &str,
        new: &str,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        Ok(each(self.0.replace_text(&paths, old, new)?))
    }

    /// Reports the changes to a folder's own entries from now on.
    pub fn watch(&self, path: &str) -> Result<Watcher, Failure> {
        Ok(Watcher(self.0.watch(path, false)?))
    }

    /// Reports the changes at any depth under a folder from now on.
    pub fn watch_all(&self, path: &str) -> Result<Watcher, Failure> {
        Ok(Watcher(self.0.watch(path, true)?))
    }
}

impl NewFile {
    /// A file with the default mode.
    pub fn new(path: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), content: content.into(), mode: None }
    }

    /// Sets the permission bits.
    #[must_use]
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }
}

impl Entry {
    /// When it last changed.
    pub fn modified_at(&self) -> SystemTime {
        moment(self.modified_at_millis)
    }
}

pub(crate) fn text(path: &str, content: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(content)
        .map_err(|_| Failure::invalid("file.not-text", format!("{path} is not UTF-8 text")))
}

fn each<T>(results: Vec<Result<T, files::Failure>>) -> Vec<Result<T, Failure>> {
    results.into_iter().map(|result| Ok(result?)).collect()
}

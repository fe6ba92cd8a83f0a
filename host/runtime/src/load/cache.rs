//! Compiled and pulled plugins on disk, by digest, shared between processes.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tempfile::NamedTempFile;
use wasmtime::{Engine, component::Component};

use super::load_for_first;
use crate::digest;

const FOLDERS: &str = "compiled-v1-";
/// Nobody takes this long to write an entry.
const ABANDONED: Duration = Duration::from_hours(1);

pub(crate) struct Cache {
    folder: PathBuf,
    max_size: u64,
}

impl Cache {
    pub(crate) fn new(root: &Path, engine: &Engine, max_size: u64) -> Self {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        Self { folder: root.join(format!("{FOLDERS}{:016x}", compiler.finish())), max_size }
    }

    /// Loads what `compile` gives, unless some process already has. An unusable cache is skipped.
    pub(crate) fn load_or_compile(
        &self,
        engines: &[Engine],
        digest: &str,
        compile: impl FnOnce() -> Result<Vec<u8>, String>,
    ) -> Result<Component, String> {
        let skip = |error: io::Error| {
            tracing::warn!(%error, folder = %self.folder.display(), "cannot use the compile cache");
        };
        if self.prepare().map_err(skip).is_err() {
            return load_fresh(engines, &compile()?);
        }
        let entry = self.entry(digest, "cwasm");
        if let Some(component) = load(engines, &entry) {
            return Ok(component);
        }

        // The lock only saves work: whoever comes second finds the entry.
        let turn = entry.with_extension("lock");
        let _held = File::create(&turn).and_then(|file| file.lock().map(|()| file)).map_err(skip);
        let compiled = load(engines, &entry).map_or_else(
            || {
                let mut code = compile()?;
                let component = load_fresh(engines, &code)?;
                code.extend(crc32fast::hash(&code).to_le_bytes());
                let _ = self.store(&entry, &code).map_err(skip);
                Ok(component)
            },
            Ok,
        );
        let _ = fs::remove_file(turn);
        compiled
    }

    /// The component with this checked digest, if it was pulled before and is whole.
    #[cfg(feature = "oci")]
    pub(crate) fn pulled(&self, digest: &str) -> Option<Vec<u8>> {
        let mut wasm = Vec::new();
        self.prepare().ok()?;
        open(&self.entry(digest, "wasm"))?.read_to_end(&mut wasm).ok()?;
        Some(wasm).filter(|wasm| digest::of(wasm) == digest)
    }

    #[cfg(feature = "oci")]
    pub(crate) fn keep_pulled(&self, digest: &str, wasm: &[u8]) {
        let kept = self.prepare().and_then(|()| self.store(&self.entry(digest, "wasm"), wasm));
        let _ = kept.inspect_err(|error| tracing::warn!(%error, "cannot cache a pulled plugin"));
    }

    fn entry(&self, digest: &str, extension: &str) -> PathBuf {
        self.folder.join(digest.trim_start_matches(digest::PREFIX)).with_extension(extension)
    }

    /// Entries are native code, so the folder must be one that only this user can write to.
    fn prepare(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        builder.recursive(true);
        self.folder.parent().map_or(Ok(()), |root| builder.create(root))?;
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(&self.folder)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let folder = self.folder.metadata()?;
            if folder.uid() != rustix::process::geteuid().as_raw() || folder.mode() & 0o022 != 0 {
                return Err(io::Error::other("another user can write to it"));
            }
        }
        Ok(())
    }

    /// An entry appears whole or not at all, and is never changed in place.
    fn store(&self, entry: &Path, content: &[u8]) -> io::Result<()> {
        let Some(room) = self.max_size.checked_sub(content.len() as u64) else { return Ok(()) };
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        let shrunk = self.shrink_to(room);
        file.persist(entry)?;
        shrunk
    }

    /// Removes what was used longest ago, of any release. Code that is loaded stays mapped.
    fn shrink_to(&self, size: u64) -> io::Result<()> {
        let folders = self.folder.parent().unwrap_or(&self.folder).read_dir()?.flatten();
        let folders = folders.filter(|it| it.file_name().to_string_lossy().starts_with(FOLDERS));
        let mut entries = Vec::new();
        for file in folders.filter_map(|it| it.path().read_dir().ok()).flatten().flatten() {
            let (path, Ok(facts)) = (file.path(), file.metadata()) else { continue };
            if path.extension().is_some_and(|it| it == "cwasm" || it == "wasm") {
                entries.push((Reverse(facts.modified()?), facts.len(), path));
            } else if facts.modified()?.elapsed().is_ok_and(|age| age > ABANDONED) {
                let _ = fs::remove_file(path);
            }
        }
        entries.sort();
        let mut total = 0;
        for (_, length, path) in entries {
            total += length;
            if total > size {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Marks it as used.
fn open(entry: &Path) -> Option<File> {
    File::open(entry).ok().inspect(|file| drop(file.set_modified(SystemTime::now())))
}

/// Whether it ends with its own CRC-32. That of any such file is one constant.
fn is_whole(file: impl Read) -> io::Result<bool> {
    let (mut file, mut sum) = (BufReader::with_capacity(1 << 17, file), crc32fast::Hasher::new());
    while let piece @ [_, ..] = file.fill_buf()? {
        sum.update(piece);
        let length = piece.len();
        file.consume(length);
    }
    Ok(sum.finalize() == 0x2144_df1c)
}

#[expect(unsafe_code, reason = "loading compiled code trusts it")]
fn load(engines: &[Engine], entry: &Path) -> Option<Component> {
    if !is_whole(open(entry)?).ok()? {
        return None;
    }
    // SAFETY: only this user can write to the folder, no plugin is granted it, and `store`
    // puts nothing there but Wasmtime's own output, which it never modifies afterwards.
    load_for_first(engines, |engine| unsafe { Component::deserialize_file(engine, entry) }).ok()
}

#[expect(unsafe_code, reason = "loading compiled code trusts it")]
fn load_fresh(engines: &[Engine], code: &[u8]) -> Result<Component, String> {
    // SAFETY: Wasmtime has just made it, here or in a process that the embedder chose.
    let loaded = load_for_first(engines, |engine| unsafe { Component::deserialize(engine, code) });
    loaded.map_err(|error| format!("it cannot be loaded: {}", error.root_cause()))
}

//! Compiled plugins on disk, by digest, shared between processes.

use std::{
    fs::{DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use wasmtime::{Engine, component::Component};

pub(crate) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(crate) fn new(root: &Path, engine: &Engine) -> Self {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        Self { folder: root.join(format!("compiled-v1-{:016x}", compiler.finish())) }
    }

    /// Compiles `wasm`, unless some process already has. A cache that can't be used is skipped.
    pub(crate) fn compile(
        &self,
        engine: &Engine,
        sha256: &str,
        wasm: &[u8],
    ) -> wasmtime::Result<Component> {
        let skip = |error: io::Error| {
            tracing::warn!(%error, folder = %self.folder.display(), "cannot use the compile cache");
        };
        if self.prepare().map_err(skip).is_err() {
            return Component::from_binary(engine, wasm);
        }
        let entry = self.folder.join(sha256).with_extension("cwasm");
        if let Some(component) = load(engine, &entry) {
            return Ok(component);
        }

        // The lock only saves work: whoever comes second finds the entry.
        let turn = entry.with_extension("lock");
        let _held = File::create(&turn).and_then(|file| file.lock().map(|()| file)).map_err(skip);
        let compiled = load(engine, &entry).map_or_else(
            || {
                let component = Component::from_binary(engine, wasm)?;
                let _ = self.store(&entry, &component.serialize()?).map_err(skip);
                Ok(component)
            },
            Ok,
        );
        let _ = std::fs::remove_file(turn);
        compiled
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
    fn store(&self, entry: &Path, compiled: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(compiled)?;
        file.as_file().sync_data()?;
        file.persist(entry)?;
        Ok(())
    }
}

#[expect(unsafe_code, reason = "loading compiled code trusts it")]
fn load(engine: &Engine, entry: &Path) -> Option<Component> {
    // SAFETY: only this user can write to the folder, no plugin is granted it, and `store`
    // puts nothing there but Wasmtime's own output, which it never modifies afterwards.
    unsafe { Component::deserialize_file(engine, entry) }.ok()
}

//! From a file, a registry or bytes, to compiled code.

use std::{fs::File, io::Read, path::Path};

use wasmtime::{Engine, component::Component};

use super::{blocking, compiler, precompiled, unusable};
use crate::{Error, Host, Plugin, digest, engine, policy::Size};

const SCHEME: &str = "oci://";
const LABEL: &str = "the component";

/// A component whose header is checked, and whose digest is what was pinned.
pub(crate) struct CheckedWasm {
    pub(crate) wasm: Vec<u8>,
    pub(crate) digest: String,
    /// The default for its instances.
    pub(crate) name: Option<String>,
}

impl Host {
    /// Loads a plugin from a file or, with the `oci` feature, from `oci://REGISTRY/NAME:TAG`.
    ///
    /// It is compiled once, and then cached by its digest. The file's stem, or `REGISTRY/NAME`, is
    /// the default [name](crate::Start::name) of its instances.
    pub async fn load(&self, source: impl AsRef<Path>) -> Result<Plugin, Error> {
        self.load_pinned(source, None).await
    }

    /// Like [`load`](Self::load), but refuses any other digest before it compiles.
    ///
    /// A [policy](crate::Policy::digest) may give it. One that is cached needs no registry.
    pub async fn load_pinned(
        &self,
        source: impl AsRef<Path>,
        digest: Option<&str>,
    ) -> Result<Plugin, Error> {
        let source = source.as_ref();
        let CheckedWasm { wasm, digest, name } = self.obtain(source, digest).await?;
        let compile =
            move |host: &Self, label: &str| host.compile(&host.0.engines, label, &wasm, digest);
        Plugin::load(self.clone(), source.display().to_string(), name, compile).await
    }

    /// Loads a plugin from memory. Its digest is the default name of its instances.
    pub async fn load_bytes(&self, wasm: impl Into<Vec<u8>>) -> Result<Plugin, Error> {
        let wasm = wasm.into();
        check_header(LABEL, &wasm, self.0.max_plugin_size)?;
        let compile = move |host: &Self, label: &str| {
            host.compile(&host.0.engines, label, &wasm, digest::of(&wasm))
        };
        Plugin::load(self.clone(), LABEL.into(), None, compile).await
    }

    /// The bytes that [`load_pinned`](Self::load_pinned) would compile.
    pub async fn fetch(
        &self,
        source: impl AsRef<Path>,
        digest: Option<&str>,
    ) -> Result<Vec<u8>, Error> {
        Ok(self.obtain(source.as_ref(), digest).await?.wasm)
    }

    /// Compiles a plugin for [`load_precompiled`](Self::load_precompiled).
    ///
    /// A target is a triple, such as `aarch64-unknown-linux-gnu`, and stands for any processor of
    /// its kind. With none, the code may use all that this machine's has.
    pub async fn precompile(&self, wasm: Vec<u8>, target: Option<&str>) -> Result<Vec<u8>, Error> {
        check_header(LABEL, &wasm, self.0.max_plugin_size)?;
        let engine = engine::new(target, None, false).map_err(|error| {
            let example = "give a triple such as `aarch64-unknown-linux-gnu`";
            Error::Setting(format!("cannot compile for that target ({error}); {example}"))
        })?;
        let (target, launcher) = (target.map(String::from), self.0.compiler.clone());
        blocking(move || {
            let code =
                compiler::compile(&engine, target.as_deref(), false, launcher.as_ref(), &wasm);
            let code = code.map_err(|reason| unusable(LABEL, reason))?;
            Ok(precompiled::pack(digest::of(&wasm), target, &code))
        })
        .await
    }

    async fn obtain(&self, source: &Path, pinned: Option<&str>) -> Result<CheckedWasm, Error> {
        let pinned = pinned.map(digest::parse_setting).transpose()?;
        match source.to_str().filter(|text| text.starts_with(SCHEME)) {
            #[cfg(feature = "oci")]
            Some(reference) => return crate::load::oci::pull(self, reference, pinned).await,
            #[cfg(not(feature = "oci"))]
            Some(_) => return Err(Error::Setting("`oci://` needs the `oci` feature".into())),
            None => {}
        }
        let (path, max_size) = (source.to_owned(), self.0.max_plugin_size);
        blocking(move || {
            let (mut wasm, label) = (Vec::new(), path.display().to_string());
            File::open(&path)
                .and_then(|file| file.take(max_size.saturating_add(1)).read_to_end(&mut wasm))
                .map_err(|source| Error::Unreadable { path: path.clone(), source })?;
            check_header(&label, &wasm, max_size)?;
            let digest = digest::of(&wasm);
            digest::check(&label, &digest, pinned.as_deref())?;
            let name = path.file_stem().map(|stem| stem.to_string_lossy().into());
            Ok(CheckedWasm { wasm, digest, name })
        })
        .await
    }

    pub(crate) fn compile(
        &self,
        engines: &[Engine],
        label: &str,
        wasm: &[u8],
        digest: String,
    ) -> Result<(Component, String), Error> {
        let compile = || {
            compiler::compile(
                self.0.linker.engine(),
                None,
                self.0.is_quick,
                self.0.compiler.as_ref(),
                wasm,
            )
        };
        let component = self.0.cache.load_or_compile(engines, &digest, compile);
        Ok((component.map_err(|reason| unusable(label, reason))?, digest))
    }
}

pub(crate) fn check_header(label: &str, wasm: &[u8], max_size: u64) -> Result<(), Error> {
    let checked = match wasm {
        _ if wasm.len() as u64 > max_size => Err(format!(
            "it is larger than {}, this host's limit; leave out a dependency, or its debug info",
            Size(max_size)
        )),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            Err("it is a core WebAssembly module, not a component; build it for `wasm32-wasip2`"
                .into())
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ if wasm.starts_with(precompiled::MAGIC) => Err(
            "it is precompiled; give the `.wasm` file, or trust it with `Host::load_precompiled`"
                .into(),
        ),
        _ => Err("it is not WebAssembly; give the `.wasm` file that its build made".into()),
    };
    checked.map_err(|reason| unusable(label, reason))
}

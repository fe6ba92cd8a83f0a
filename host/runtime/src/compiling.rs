//! From a file, a registry or bytes, to compiled code.

use std::{fs::File, io::Read, path::Path};

use crate::{
    Error, Host, Plugin, digest, engine,
    plugin::{blocking, unusable},
    policy::Size,
    precompiled,
};

const SCHEME: &str = "oci://";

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
        let (wasm, name) = self.obtain(source, digest).await?;
        Plugin::load(self.clone(), source.display().to_string(), name, compiler(wasm)).await
    }

    /// Loads a plugin from memory. Its digest is the default name of its instances.
    pub async fn load_bytes(&self, wasm: impl Into<Vec<u8>>) -> Result<Plugin, Error> {
        Plugin::load(self.clone(), "the component".into(), None, compiler(wasm.into())).await
    }

    /// The bytes that [`load_pinned`](Self::load_pinned) would compile.
    pub async fn fetch(
        &self,
        source: impl AsRef<Path>,
        digest: Option<&str>,
    ) -> Result<Vec<u8>, Error> {
        Ok(self.obtain(source.as_ref(), digest).await?.0)
    }

    /// Compiles a plugin for [`load_precompiled`](Self::load_precompiled).
    ///
    /// A target is a triple, such as `aarch64-unknown-linux-gnu`, and stands for any processor of
    /// its kind. With none, the code may use all that this machine's has.
    pub async fn precompile(&self, wasm: Vec<u8>, target: Option<&str>) -> Result<Vec<u8>, Error> {
        const LABEL: &str = "the component";
        check_header(&wasm, self.0.max_plugin_size).map_err(|reason| unusable(LABEL, reason))?;
        let engine = engine::new(target).map_err(|error| {
            let example = "give a triple such as `aarch64-unknown-linux-gnu`";
            Error::Setting(format!("cannot compile for that target ({error}); {example}"))
        })?;
        let target = target.map(Into::into);
        blocking(move || {
            let code = engine.precompile_component(&wasm).map_err(|it| damaged(LABEL, &it))?;
            Ok(precompiled::pack(digest::of(&wasm), target, &code))
        })
        .await
    }

    /// Also gives the default name.
    async fn obtain(
        &self,
        source: &Path,
        pinned: Option<&str>,
    ) -> Result<(Vec<u8>, Option<String>), Error> {
        let pinned = pinned.map(digest::parse_setting).transpose()?;
        match source.to_str().filter(|text| text.starts_with(SCHEME)) {
            #[cfg(feature = "oci")]
            Some(reference) => return crate::oci::pull(self, reference, pinned).await,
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
            check_header(&wasm, max_size).map_err(|reason| unusable(&label, reason))?;
            if pinned.is_some() {
                digest::check(&label, &digest::of(&wasm), pinned.as_deref())?;
            }
            Ok((wasm, path.file_stem().map(|stem| stem.to_string_lossy().into())))
        })
        .await
    }
}

type Compiled = Result<(wasmtime::component::Component, String), Error>;

fn compiler(wasm: Vec<u8>) -> impl FnOnce(&Host, &str) -> Compiled {
    move |Host(host), label| {
        check_header(&wasm, host.max_plugin_size).map_err(|reason| unusable(label, reason))?;
        let digest = digest::of(&wasm);
        let component = host.cache.compile(&host.engine, &digest, &wasm);
        Ok((component.map_err(|error| damaged(label, &error))?, digest))
    }
}

fn damaged(label: &str, error: &wasmtime::Error) -> Error {
    let cause = error.root_cause();
    unusable(label, format!("it is truncated or damaged ({cause}); build or copy it again"))
}

fn check_header(wasm: &[u8], max_size: u64) -> Result<(), String> {
    match wasm {
        _ if wasm.len() as u64 > max_size => Err(format!(
            "it is larger than {}, this host's limit; build it for release, without debug info",
            Size(max_size)
        )),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            Err("it is a core WebAssembly module, not a component; build it for `wasm32-wasip2`"
                .into())
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ if wasm.starts_with(precompiled::MAGIC) => {
            Err("it is precompiled, which only `Host::load_precompiled` trusts; give the `.wasm`"
                .into())
        }
        _ => Err("it is not WebAssembly; give the `.wasm` file that its build made".into()),
    }
}

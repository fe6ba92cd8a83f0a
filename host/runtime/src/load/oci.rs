//! Plugins in OCI registries, in the standard Wasm layout.

use oci_client::{Reference, manifest::OciImageManifest};
use oci_wasm::{ToConfig, WASM_LAYER_MEDIA_TYPE, WASM_MANIFEST_CONFIG_MEDIA_TYPE, WasmConfig};
use sandplug_oci::{MANIFEST_TYPE, Registry, parse_reference};
use sandplug_sandbox::{Failure, FailureKind};

use super::{
    blocking,
    compiling::{CheckedWasm, check_header},
    unusable,
};
use crate::{Error, Host, digest, policy::Size};

impl Host {
    /// Publishes a plugin as `oci://REGISTRY/NAME:TAG`, once it has seen that it loads.
    ///
    /// Returns its digest, to pin. The login is the one that `docker login` has stored.
    pub async fn push(&self, wasm: Vec<u8>, reference: &str) -> Result<String, Error> {
        let image = parse(reference)?;
        if image.digest().is_some() {
            return Err(Error::Setting("push to a tag, and not to a digest".into()));
        }
        let digest = self.load_bytes(wasm.clone()).await?.digest().into();
        let unfit = |error: &dyn std::fmt::Display| unusable("the component", error.to_string());
        let (config, layer) =
            WasmConfig::from_raw_component(wasm, None).map_err(|it| unfit(&it))?;
        let config = config.to_config().map_err(|error| unfit(&error))?;
        let mut manifest = OciImageManifest::build(std::slice::from_ref(&layer), &config, None);
        manifest.media_type = Some(MANIFEST_TYPE.into());
        let manifest = serde_json::to_vec(&manifest).map_err(|error| unfit(&error))?;

        let pushing = async {
            let registry = Registry::connect(image, "pull,push").await?;
            registry.push_blob(layer.data).await?;
            registry.push_blob(config.data).await?;
            registry.push_manifest(manifest).await
        };
        pushing.await.map(|()| digest).map_err(refusal)
    }
}

pub(crate) async fn pull(
    host: &Host,
    reference: &str,
    pinned: Option<String>,
) -> Result<CheckedWasm, Error> {
    let image = parse(reference)?;
    let name = Some(format!("{}/{}", image.registry(), image.repository()));
    let obtained = |wasm: Vec<u8>, digest| {
        check_header(reference, &wasm, host.0.max_plugin_size)?;
        Ok(CheckedWasm { wasm, digest, name })
    };
    // A reference with a digest is a pin too, which only the manifest can be held to.
    if let (Some(pinned), None) = (&pinned, image.digest())
        && let Some(wasm) = cached(host, pinned.clone()).await?
    {
        return obtained(wasm, pinned.clone());
    }

    let registry = Registry::connect(image, "pull").await.map_err(refusal)?;
    let wanted = component_in(&registry.manifest().await.map_err(refusal)?, reference)?;
    digest::check(reference, &wanted, pinned.as_deref())?;
    if let Some(wasm) = cached(host, wanted.clone()).await? {
        return obtained(wasm, wanted);
    }
    let max_size = host.0.max_plugin_size;
    let wasm = registry.blob(&wanted, max_size).await.map_err(refusal)?.ok_or_else(|| {
        unusable(reference, format!("it is larger than {}, this host's limit", Size(max_size)))
    })?;
    digest::check(reference, &digest::of(&wasm), Some(&wanted))?;
    let host = host.clone();
    let kept = blocking(move || {
        host.0.cache.keep_pulled(&wanted, &wasm);
        Ok((wasm, wanted))
    });
    kept.await.and_then(|(wasm, digest)| obtained(wasm, digest))
}

async fn cached(host: &Host, digest: String) -> Result<Option<Vec<u8>>, Error> {
    let host = host.clone();
    blocking(move || Ok(host.0.cache.pulled(&digest))).await
}

fn parse(reference: &str) -> Result<Reference, Error> {
    parse_reference(reference).map_err(refusal)
}

fn refusal(failure: Failure) -> Error {
    match failure.kind() {
        FailureKind::Invalid => Error::Setting(failure.message().into()),
        _ => Error::Registry(failure),
    }
}

/// The digest of the component that a manifest names.
fn component_in(manifest: &[u8], label: &str) -> Result<String, Error> {
    let manifest = serde_json::from_slice::<OciImageManifest>(manifest).ok();
    let manifest = manifest.filter(|it| it.config.media_type == WASM_MANIFEST_CONFIG_MEDIA_TYPE);
    match manifest.as_ref().map(|manifest| manifest.layers.as_slice()) {
        Some([layer]) if layer.media_type == WASM_LAYER_MEDIA_TYPE => {
            digest::parse(&layer.digest).map_err(|_| unusable(label, "its digest is not SHA-256"))
        }
        _ => Err(unusable(label, "it is some other kind of image; push one with `sandplug push`")),
    }
}

//! Bindings for the languages whose generator runs in this process.

use std::{fmt::Display, fs, path::Path};

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_bindgen_core::{
    Files, WorldGenerator,
    wit_parser::{Resolve, WorldId},
};
use wit_component::ComponentEncoder;

use crate::{
    Error,
    assets::Asset,
    error::{At, Result},
};

/// Parses the WIT in a folder, and finds the plugin's world.
pub(crate) fn resolve(wit: &Path) -> Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(wit).map_err(failed("read the WIT"))?;
    let world = resolve.select_world(&[package], None).map_err(failed("read the WIT"))?;
    Ok((resolve, world))
}

/// The files that a generator makes of the WIT in a folder.
pub(crate) fn generate(wit: &Path, generator: &mut dyn WorldGenerator) -> Result<Vec<Asset>> {
    let (mut resolve, world) = resolve(wit)?;
    let mut files = Files::default();
    generator.generate(&mut resolve, world, &mut files).map_err(failed("generate the bindings"))?;
    Ok(files.iter().map(|(path, content)| (path.into(), content.to_vec().into())).collect())
}

/// Writes the component of a WASI preview 1 module that has its world embedded.
pub(crate) fn encode(module: &[u8], component: &Path) -> Result {
    let encoded = ComponentEncoder::default()
        .validate(true)
        .module(module)
        .and_then(|encoder| encoder.adapter(ADAPTER_NAME, ADAPTER)?.encode());
    fs::write(component, encoded.map_err(failed("make a component"))?).at(component)
}

/// Explains an error of the WIT tools, with its causes. `step` follows "cannot".
pub(crate) fn failed<E: Display>(step: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed(format!("cannot {step}: {error:#}"))
}

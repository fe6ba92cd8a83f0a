//! Bindings for the languages whose generator runs in this process.

use std::{fmt::Display, path::Path};

use wit_bindgen_core::{
    Files, WorldGenerator,
    wit_parser::{Resolve, WorldId},
};

use crate::{Error, assets::Asset, error::Result};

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

/// Explains an error of the WIT tools, with its causes. `step` follows "cannot".
pub(crate) fn failed<E: Display>(step: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed(format!("cannot {step}: {error:#}"))
}

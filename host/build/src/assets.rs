//! The files that this crate carries.
//!
//! `assets/` holds links into the checkout, which `cargo package` follows.

use std::borrow::Cow;

use rust_embed::RustEmbed;

#[derive(RustEmbed)]
#[folder = "assets/wit"]
pub(crate) struct Wit;

#[derive(RustEmbed)]
#[folder = "assets/sdks"]
#[exclude = "**/{__pycache__,.mypy_cache,.ruff_cache,node_modules,target}/**"]
pub(crate) struct Sdks;

#[derive(RustEmbed)]
#[folder = "templates"]
#[exclude = "**/__pycache__/**"]
pub(crate) struct Templates;

/// A path from the top of some folder, and the content.
pub(crate) type Asset = (String, Cow<'static, [u8]>);

/// The files under `prefix`, which is empty or ends in a slash.
pub(crate) fn under<A: RustEmbed>(prefix: &str) -> Vec<Asset> {
    // The suffix keeps Cargo, Go and git from taking a file for one of this project's own.
    let load = |path: Cow<str>| {
        Some((path.strip_prefix(prefix)?.trim_end_matches(".in").into(), A::get(&path)?.data))
    };
    A::iter().filter_map(load).collect()
}

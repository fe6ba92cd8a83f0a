//! From a file, a registry or bytes to a [`Plugin`].

#[cfg(feature = "compiler")]
pub(crate) mod cache;
#[cfg(feature = "compiler")]
pub(crate) mod compiler;
#[cfg(feature = "compiler")]
mod compiling;
#[cfg(feature = "compiler")]
mod complexity;
#[cfg(feature = "oci")]
mod oci;
mod plugin;
mod precompiled;

use wasmtime::{Engine, component::Component};

pub use self::plugin::Plugin;
use crate::Error;

/// Loads code for the first of the engines that takes it. A pool refuses what does not fit it.
fn load_for_first(
    engines: &[Engine],
    load: impl Fn(&Engine) -> wasmtime::Result<Component>,
) -> wasmtime::Result<Component> {
    let none = Err(wasmtime::format_err!("the host has no engine"));
    engines.iter().fold(none, |earlier, engine| earlier.or_else(|_| load(engine)))
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| unusable("the component", format!("loading it failed: {error}")))?
}

pub(crate) fn unusable(plugin: &str, reason: impl Into<String>) -> Error {
    Error::Plugin { plugin: plugin.into(), reason: reason.into() }
}

//! Scaffolds and builds Sandplug plugins: what `sandplug new` and `sandplug build` do.
//!
//! The guest SDKs and the WIT are inside this crate, so a project needs no checkout
//! of Sandplug and no registry for them. Each build lays them out in the project's
//! `.sandplug/` folder, with the bindings generated from them.

mod assets;
mod bindings;
mod context;
mod error;
mod languages;
mod project;
mod sources;

pub use error::Error;
pub use languages::Language;
pub use project::{Draft, Project};

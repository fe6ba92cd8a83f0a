//! OCI registries and image archives, for Sandplug's plugins and local images.
//!
//! All that it reads is bounded in size, and held to its digest. Its API may change in any release.

mod archive;
mod image;
mod layer;
mod reference;
mod registry;

pub use oci_client::Reference;

pub use self::{
    image::Image,
    layer::Layer,
    reference::{parse_docker_reference, parse_reference},
    registry::{MANIFEST_TYPE, Registry, stored_login},
};

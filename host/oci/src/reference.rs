//! The names of what registries hold.

use oci_client::Reference;
use sandplug_sandbox::{Failure, Result};

/// Reads `oci://REGISTRY/NAME:TAG`. The registry is never implied, so a slip can't reach Docker Hub.
pub fn parse_reference(text: &str) -> Result<Reference> {
    let image = text.strip_prefix("oci://").and_then(|text| {
        let image: Reference = text.parse().ok()?;
        (text.split_once('/')?.0 == image.registry()).then_some(image)
    });
    let message = "write a reference as `oci://REGISTRY/NAME:TAG`, in lower case and with no login";
    image.ok_or_else(|| Failure::invalid("registry.reference", message))
}

/// Reads a name as Docker does, for which `python:3.13` is on Docker Hub.
pub fn parse_docker_reference(text: &str) -> Result<Reference> {
    let message = "write an image as `NAME:TAG` or `REGISTRY/NAME:TAG`, in lower case";
    text.parse().map_err(|_| Failure::invalid("registry.reference", message))
}

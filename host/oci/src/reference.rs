//! The names of what registries hold.
//!
//! `Reference` has a parser too, but its regular expression takes 50 ms to compile, which is longer
//! than all the rest of a command.

use oci_client::Reference;
use sandplug_sandbox::{Failure, Result};

const DOCKER_HUB: &str = "docker.io";

/// Reads `oci://REGISTRY/NAME:TAG`. The registry is never implied, so a slip can't reach Docker Hub.
pub fn parse_reference(text: &str) -> Result<Reference> {
    let image = text.strip_prefix("oci://").and_then(|text| {
        let image = parse(text)?;
        (text.split_once('/')?.0 == image.registry()).then_some(image)
    });
    let message = "write a reference as `oci://REGISTRY/NAME:TAG`, in lower case and with no login";
    image.ok_or_else(|| Failure::invalid("registry.reference", message))
}

/// Reads a name as Docker does, for which `python:3.13` is on Docker Hub.
pub fn parse_docker_reference(text: &str) -> Result<Reference> {
    let message = "write an image as `NAME:TAG` or `REGISTRY/NAME:TAG`, in lower case";
    parse(text).ok_or_else(|| Failure::invalid("registry.reference", message))
}

fn parse(text: &str) -> Option<Reference> {
    let (text, digest) = text.split_once('@').map_or((text, None), |(text, it)| (text, Some(it)));
    let tagged = text.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.map_or((text, None), |(name, tag)| (name, Some(tag)));
    let has_host = name.split_once('/').is_some_and(|(host, path)| is_host(host) && is_path(path));
    if !(has_host || is_path(name)) || !tag.is_none_or(is_tag) || !digest.is_none_or(is_digest) {
        return None;
    }

    let (registry, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => (DOCKER_HUB, name),
    };
    let is_official = registry == DOCKER_HUB && !path.contains('/');
    let path = if is_official { format!("library/{path}") } else { path.into() };
    let (registry, path) = (registry.into(), Some(path).filter(|path| path.len() <= 255)?);
    Some(match (tag.map(Into::into), digest.map(Into::into)) {
        (Some(tag), Some(digest)) => Reference::with_tag_and_digest(registry, path, tag, digest),
        (None, Some(digest)) => Reference::with_digest(registry, path, digest),
        (tag, None) => Reference::with_tag(registry, path, tag.unwrap_or_else(|| "latest".into())),
    })
}

fn is_host(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "0"));
    let is_label = |label| is_joined(label, |it| it.is_ascii_alphanumeric(), is_dashes);
    host.split('.').all(is_label) && !port.is_empty() && port.chars().all(|it| it.is_ascii_digit())
}

fn is_path(text: &str) -> bool {
    let is_letter = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_separator = |it: &str| matches!(it, "." | "_" | "__") || is_dashes(it);
    text.split('/').all(|part| is_joined(part, is_letter, is_separator))
}

/// Whether `text` is runs of letters with a separator between them.
fn is_joined(text: &str, is_letter: fn(char) -> bool, is_separator: fn(&str) -> bool) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.split(is_letter).all(is_separator)
}

fn is_dashes(text: &str) -> bool {
    text.chars().all(|it| it == '-')
}

fn is_tag(text: &str) -> bool {
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    text.len() <= 128
        && text.starts_with(is_word)
        && text.chars().all(|it| is_word(it) || ".-".contains(it))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hash)| {
        matches!((algorithm, hash.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hash.chars().all(|it| it.is_ascii_hexdigit())
    })
}

//! Finds the engine, as the `docker` command does.

use std::path::PathBuf;

use bollard::context;
use sandplug_sandbox::{Failure, FailureKind, Result};

use crate::settings::variable;

const DEFAULT: &str =
    if cfg!(windows) { "npipe:////./pipe/docker_engine" } else { "unix:///var/run/docker.sock" };

/// Docker's, rootless Docker's, Docker Desktop's, Colima's and Podman's, each in a variable's folder.
const USUAL_SOCKETS: [(Option<&str>, &str); 7] = [
    (None, "/var/run/docker.sock"),
    (Some("XDG_RUNTIME_DIR"), "docker.sock"),
    (Some("HOME"), ".docker/run/docker.sock"),
    (Some("HOME"), ".colima/default/docker.sock"),
    (Some("XDG_RUNTIME_DIR"), "podman/podman.sock"),
    (Some("TMPDIR"), "podman/podman-machine-default-api.sock"),
    (None, "/run/podman/podman.sock"),
];

pub(crate) struct Endpoint {
    pub(crate) address: String,
    /// Follows "at" in a message, which a plugin may read, and so must not show the address.
    pub(crate) origin: String,
}

pub(crate) fn find(given: Option<&str>) -> Result<Endpoint> {
    let found = |address: &str, origin: &str| {
        Ok(Endpoint { address: address.into(), origin: origin.into() })
    };
    if let Some(address) = given {
        return found(address, "the address in its settings");
    }
    if let Some(address) = variable("DOCKER_HOST") {
        return found(&address, "the address in DOCKER_HOST");
    }
    if let Some(name) = context::current_context_name().filter(|name| name != "default") {
        let address = context::host_for_context(&name, DEFAULT).map_err(|_| {
            let fix = "choose another with `docker context use`, or set DOCKER_HOST";
            let message = format!("there is no Docker context `{name:.64}`; {fix}");
            Failure::new(FailureKind::Unavailable, "docker.unavailable", message)
        })?;
        return found(&address, &format!("the Docker context `{name:.64}`"));
    }
    let sockets = USUAL_SOCKETS.iter().filter_map(|(folder, path)| {
        Some(PathBuf::from(folder.map_or(Some(String::new()), variable)?).join(path))
    });
    let socket = sockets.into_iter().find(|path| cfg!(unix) && path.exists());
    let address = socket.map(|path| format!("unix://{}", path.display()));
    found(address.as_deref().unwrap_or(DEFAULT), "the usual socket")
}

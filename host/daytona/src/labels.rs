//! The labels in which the client keeps what Daytona has no setting for. Callers never see them.

use sandplug_sandbox::{Failure, Labels, Result, check_labels};

const PREFIX: &str = "sandplug-daytona.";
/// It was made from the default image, whatever that is called.
pub(crate) const BASE: &str = "sandplug-daytona.base";
/// Each port is to be public when it is exposed.
pub(crate) const PUBLIC_PORTS: &str = "sandplug-daytona.public-ports";
/// It has volumes, which its record does not say.
pub(crate) const VOLUMES: &str = "sandplug-daytona.volumes";

pub(crate) fn check(labels: &Labels) -> Result<()> {
    if labels.keys().any(|name| name.starts_with(PREFIX)) {
        let message = format!("labels that start with `{PREFIX}` are reserved; rename the label");
        return Err(Failure::invalid("sandbox.labels", message));
    }
    check_labels(labels)
}

pub(crate) fn visible(mut labels: Labels) -> Labels {
    labels.retain(|name, _| !name.starts_with(PREFIX));
    labels
}

pub(crate) fn hidden(mut labels: Labels) -> Labels {
    labels.retain(|name, _| name.starts_with(PREFIX));
    labels
}

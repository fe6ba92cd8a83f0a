//! The ports that a sandbox listens on, from the kernel's tables.

use std::{collections::BTreeSet, fs::File};

use sandplug_network::{SandboxLink, listening_ports};
use sandplug_sandbox::{FailureKind, Result};

use crate::platform::{blocking, link::Link, protocol::Use};

pub(super) async fn ports(link: &Link) -> Result<BTreeSet<u16>> {
    let mut tables = vec![tcp_table(link, false).await?];
    match tcp_table(link, true).await {
        Ok(table) => tables.push(table),
        // The kernel has no IPv6.
        Err(failure) if failure.kind() == FailureKind::Failed => {}
        Err(failure) => return Err(failure),
    }
    let reading = blocking(move || {
        let mut ports = BTreeSet::new();
        for table in tables {
            ports.extend(listening_ports(table)?);
        }
        Ok(ports)
    });
    reading.await.map_err(|error| Link::cannot("list the sandbox's ports", &error))
}

async fn tcp_table(link: &Link, ipv6: bool) -> Result<File> {
    Ok(link.order(Use::OpenTcpTable { ipv6 }).await?.descriptor()?.into())
}

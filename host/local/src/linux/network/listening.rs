//! The ports that a sandbox listens on, from the kernel's tables.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader, Read},
};

use sandplug_network::{SandboxLink, listening_port};
use sandplug_sandbox::{FailureKind, Result};

use crate::platform::{blocking, link::Link, protocol::Use};

/// Room for every port.
const MAX_TABLE_BYTES: u64 = 16 << 20;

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
            // After the heading come the listeners, then the connections.
            for row in BufReader::new(table.take(MAX_TABLE_BYTES)).lines().skip(1) {
                let Some(port) = listening_port(&row?) else { break };
                ports.insert(port);
            }
        }
        Ok(ports)
    });
    reading.await.map_err(|error| Link::cannot("list the sandbox's ports", &error))
}

async fn tcp_table(link: &Link, ipv6: bool) -> Result<File> {
    Ok(link.order(Use::OpenTcpTable { ipv6 }).await?.descriptor()?.into())
}

//! The ports that a sandbox listens on, from the kernel's tables.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader, Read},
};

use sandplug_sandbox::{FailureKind, Result};

use super::cannot;
use crate::platform::{blocking, link::Link, protocol::Use};

const LISTENING: &str = "0A";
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
    reading.await.map_err(|error| cannot("list the sandbox's ports", &error))
}

async fn tcp_table(link: &Link, ipv6: bool) -> Result<File> {
    Ok(link.order(Use::OpenTcpTable { ipv6 }).await?.descriptor()?.into())
}

/// A row starts `0: 0100007F:1F90 00000000:0000 0A`.
fn listening_port(row: &str) -> Option<u16> {
    let mut fields = row.split_whitespace();
    let (local, state) = (fields.nth(1)?, fields.nth(1)?);
    u16::from_str_radix(local.split_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
}

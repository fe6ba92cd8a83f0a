//! The ports that a sandbox listens on, from the kernel's tables.

use std::io::{self, BufRead, BufReader, Read};

const LISTENING: &str = "0A";
/// Room for every port.
const MAX_TABLE_BYTES: u64 = 16 << 20;

/// Reads `/proc/net/tcp` or `/proc/net/tcp6`, as far as the listeners go.
pub fn listening_ports(table: impl Read) -> io::Result<Vec<u16>> {
    let mut ports = Vec::new();
    // After the heading come the listeners, then the connections.
    for row in BufReader::new(table.take(MAX_TABLE_BYTES)).lines().skip(1) {
        let Some(port) = listening_port(&row?) else { break };
        ports.push(port);
    }
    Ok(ports)
}

/// A row starts `0: 0100007F:1F90 00000000:0000 0A`.
fn listening_port(row: &str) -> Option<u16> {
    let mut fields = row.split_whitespace();
    let (local, state) = (fields.nth(1)?, fields.nth(1)?);
    u16::from_str_radix(local.split_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
}

//! The ports that a sandbox listens on, from the kernel's tables.

const LISTENING: &str = "0A";

/// The port in a row of `/proc/net/tcp` or `tcp6`, if that is a listener.
///
/// A row starts `0: 0100007F:1F90 00000000:0000 0A`.
pub fn listening_port(row: &str) -> Option<u16> {
    let mut fields = row.split_whitespace();
    let (local, state) = (fields.nth(1)?, fields.nth(1)?);
    u16::from_str_radix(local.split_once(':')?.1, 16).ok().filter(|_| state == LISTENING)
}

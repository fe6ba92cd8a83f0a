//! Reaching the servers in a sandbox.

use std::time::Duration;

use crate::{Failure, PortUrl, Sandbox, host::ports, time::millis};

impl Sandbox {
    /// Its TCP ports.
    pub fn ports(&self) -> Ports<'_> {
        Ports(self)
    }
}

/// A sandbox's TCP ports, from [`Sandbox::ports`].
#[derive(Clone, Copy, Debug)]
pub struct Ports<'a>(&'a Sandbox);

impl Ports<'_> {
    /// The ports that its programs listen on, in order.
    pub fn list(self) -> Result<Vec<u16>, Failure> {
        Ok(ports::list_ports(&self.0.0)?)
    }

    /// Waits until a program listens on `port`. Returns false after `timeout`.
    pub fn wait(self, port: u16, timeout: Duration) -> Result<bool, Failure> {
        Ok(ports::wait_for_port(&self.0.0, port, millis(timeout))?)
    }

    /// Where HTTP and WebSocket requests reach a port, whether or not it listens yet.
    pub fn url(self, port: u16) -> Result<PortUrl, Failure> {
        Ok(ports::url_of(&self.0.0, port)?)
    }
}

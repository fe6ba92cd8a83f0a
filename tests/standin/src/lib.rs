//! Loopback servers that speak the sandbox platforms' wire protocols.

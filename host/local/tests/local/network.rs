//! Egress and ports.

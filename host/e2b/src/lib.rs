//! A native client for E2B sandboxes.

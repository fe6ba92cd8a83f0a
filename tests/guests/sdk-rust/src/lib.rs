//! A test plugin that uses the whole Rust SDK.

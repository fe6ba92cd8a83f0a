//! Write Sandplug plugins in Rust.

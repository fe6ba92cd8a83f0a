//! Placeholder: use `crate::local::rig`.

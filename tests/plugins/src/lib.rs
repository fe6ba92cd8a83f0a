//! Tests of the first-party plugins and the guest SDKs: see `tests/plugins`.

/// The manual's Rust for embedders.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/embedding.md")]
#[doc = include_str!("../../../docs/local.md")]
#[doc = include_str!("../../../docs/docker.md")]
#[doc = include_str!("../../../docs/recording.md")]
struct Manual;

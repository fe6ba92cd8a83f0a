//! Tests of the first-party plugins and the guest SDKs: see `tests/plugins`.

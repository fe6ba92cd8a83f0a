//! The first-party plugins and the guest SDKs, as real components in real sandboxes.

#![cfg(target_os = "linux")]
#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "test helpers fail by panicking too"
)]
#![allow(clippy::duplicate_mod, reason = "each provider gets its own copy of the tests")]

mod coverage;
mod features;
mod languages;
mod memory;
mod providers;
mod recorded;
mod same_image;
mod wire;

// The same tests, with the same expected results, once for each provider. The feature `cloud`,
// which `cargo xtask test --all` turns on, adds those that repeat what `local` shows.

#[path = "."]
mod local {
    use crate::providers::Backend;

    const BACKEND: Backend = Backend::Local;

    mod analyst;
    mod best_of_n;
    mod coder;
    mod kept;
    mod repo_check;
    pub(crate) mod rig;
    mod sdk;
    mod toolbox;
    mod tours;
}

#[cfg(feature = "cloud")]
#[path = "."]
mod docker {
    use crate::providers::Backend;

    const BACKEND: Backend = Backend::Docker;

    mod analyst;
    mod best_of_n;
    mod coder;
    mod kept;
    mod repo_check;
    pub(crate) mod rig;
    mod sdk;
    mod toolbox;
    mod tours;
}

#[path = "."]
mod e2b {
    use crate::providers::{Backend, StandIn};

    const BACKEND: Backend = Backend::Cloud(StandIn::e2b);

    #[cfg(feature = "cloud")]
    mod analyst;
    #[cfg(feature = "cloud")]
    mod best_of_n;
    #[cfg(feature = "cloud")]
    mod coder;
    #[cfg(feature = "cloud")]
    mod kept;
    mod leaks;
    #[cfg(feature = "cloud")]
    mod repo_check;
    #[cfg_attr(not(feature = "cloud"), allow(dead_code, reason = "the other tests use the rest"))]
    pub(crate) mod rig;
    mod round_trips;
    #[cfg(feature = "cloud")]
    mod sdk;
    #[cfg(feature = "cloud")]
    mod toolbox;
    #[cfg(feature = "cloud")]
    mod tours;
}

#[path = "."]
mod daytona {
    use crate::providers::{Backend, StandIn};

    const BACKEND: Backend = Backend::Cloud(StandIn::daytona);

    #[cfg(feature = "cloud")]
    mod analyst;
    #[cfg(feature = "cloud")]
    mod best_of_n;
    #[cfg(feature = "cloud")]
    mod coder;
    #[cfg(feature = "cloud")]
    mod kept;
    mod leaks;
    #[cfg(feature = "cloud")]
    mod repo_check;
    #[cfg_attr(not(feature = "cloud"), allow(dead_code, reason = "the other tests use the rest"))]
    pub(crate) mod rig;
    mod round_trips;
    #[cfg(feature = "cloud")]
    mod sdk;
    #[cfg(feature = "cloud")]
    mod toolbox;
    #[cfg(feature = "cloud")]
    mod tours;
}

#[path = "."]
mod e2b_hobby {
    use sandplug_standin::e2b::Plan;

    use crate::providers::{Backend, StandIn};

    const BACKEND: Backend = Backend::Cloud(|server| StandIn::e2b_on(Plan::Hobby, server));

    #[cfg(feature = "cloud")]
    mod analyst;
    #[cfg(feature = "cloud")]
    mod coder;
    mod free_plan;
    #[cfg(feature = "cloud")]
    mod repo_check;
    #[allow(dead_code, reason = "the other tests use the rest")]
    mod rig;
}

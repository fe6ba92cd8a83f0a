//! The tests that every sandbox provider passes, written against the provider traits alone.
//!
//! ```ignore
//! sandplug_conformance::suite!(MyProvider::connect().await.unwrap());
//! ```
//!
//! Each case is a `#[test]` with its own runtime and its own provider. It touches only the
//! sandboxes, snapshots, volumes and templates that it made, and removes them even when it fails. A
//! case that needs a feature which the provider does not support is skipped, and says so.
//!
//! `SANDPLUG_SLOW_TESTS=1` adds the cases that take minutes.
//!
//! The `base` template must have `bash`, `sh`, coreutils and `/proc`. The cases that need `python3`,
//! git, pandas and matplotlib, pylsp or a desktop's programs are skipped, loudly, without them;
//! under `CI=true` they fail.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "all of this is test code"
)]

mod cases;
mod index;
mod machine;
mod trial;

pub use machine::trust;
#[doc(hidden)]
pub use trial::run;

/// Expands to a module, `conformance`, with one `#[test]` for each case.
///
/// The expression gives a provider. It is evaluated once for each case, and may `.await`.
/// `stand_in = true` skips, and says so, the cases in which a running process is copied.
/// `only_if` gets the name of each case, and says whether it runs here.
#[macro_export]
macro_rules! suite {
    ($provider:expr $(,)?) => {
        $crate::suite!($provider, stand_in = false);
    };
    ($provider:expr, stand_in = $is_stand_in:expr $(,)?) => {
        $crate::suite!($provider, stand_in = $is_stand_in, only_if = |_| true);
    };
    ($provider:expr, stand_in = $is_stand_in:expr, only_if = $runs:expr $(,)?) => {
        #[cfg(test)]
        fn run_conformance_case(name: &str) {
            let runs: fn(&str) -> bool = $runs;
            if runs(name) {
                $crate::run(name, $is_stand_in, async { $provider });
            }
        }

        #[cfg(test)]
        mod conformance {
            $crate::with_cases!($crate::tests);
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! tests {
    ($($group:ident $_shared:tt { $($case:ident $([$($_own:ident),*])?,)* })*) => {$(
        mod $group {$(
            #[test]
            fn $case() {
                super::super::run_conformance_case(concat!(stringify!($group), "::", stringify!($case)));
            }
        )*}
    )*};
}

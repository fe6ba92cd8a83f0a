//! Who ends what: the things that an instance owns or a scope keeps, and what a dead host leaves.
//!
//! Nothing here asks the policy. The gate decides, and then calls this.

pub(crate) mod artifacts;
pub(crate) mod backup;
mod clean_up;
mod handles;
pub(crate) mod ids;
mod kind;
pub mod labels;
pub(crate) mod lease;
pub(crate) mod ledger;
pub(crate) mod liveness;
pub(crate) mod orphans;
pub(crate) mod owned;
mod owned_artifacts;
pub(crate) mod pins;
pub(crate) mod plan;
pub(crate) mod quota;
pub(crate) mod renewals;
mod shared;

pub use self::kind::Kind;
pub(crate) use self::shared::SharedHostState;

//! What `sandplug-e2b` and `sandplug-daytona` share: retries, deadlines, paging and transfers.
//!
//! It is no part of Sandplug's stable interface, and may change with any version.

pub mod archive;
pub mod changes;
pub mod entries;
pub mod file_failures;
pub mod finding;
pub mod http;
pub mod images;
mod objects;
mod pages;
mod platform;
pub mod rules;
pub mod settings;
mod transfer;
mod vendor_options;
pub mod writing;

pub use objects::Objects;
pub use pages::collect;
pub use platform::{
    OVERDUE_SILENCE, Platform, check_ceilings, check_lifetime, idempotency_key, segment,
    whole_seconds,
};
pub use transfer::time_limit_for;
pub use vendor_options::add_vendor_options;

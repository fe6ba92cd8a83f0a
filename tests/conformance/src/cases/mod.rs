//! The cases. One that the index does not name is reported as dead code.

pub(crate) mod attaching;
pub(crate) mod commands;
pub(crate) mod contents;
pub(crate) mod copying;
pub(crate) mod entries;
pub(crate) mod lifecycle;
pub(crate) mod stopping;
pub(crate) mod streams;
pub(crate) mod terminals;
pub(crate) mod users;
pub(crate) mod watching;

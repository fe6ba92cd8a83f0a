//! The JSON Schemas that a plugin supplies, which are no more trusted than the plugin.

mod normalising;
pub(crate) mod portable;
mod validation;

pub(crate) use self::validation::Schemas;

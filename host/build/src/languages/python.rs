//! Placeholder.

use std::path::Path;

use super::Recipe;
use crate::{
    error::Result,
    workshop::{Workshop, missing},
};

pub(super) struct Python;

impl Recipe for Python {
    fn prepare(&self, _: &Workshop<'_>) -> Result {
        Err(missing("its recipe"))
    }

    fn build(&self, _: &Workshop<'_>, _: &Path) -> Result {
        Err(missing("its recipe"))
    }
}

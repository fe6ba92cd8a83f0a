//! Building what sandboxes start from.

mod bundle;
mod dockerfile;
mod dockerignore;
mod journal;
#[doc(hidden)]
pub mod layered;
mod recipe;
mod words;

use async_trait::async_trait;

pub use self::{
    bundle::{Bundle, Content, Item, Spool},
    journal::{Journal, Log},
    recipe::{Base, CopyStep, Login, Recipe, Step},
    words::expand,
};
use crate::{Failure, FailureKind, Result};

/// A provider's templates, by the [checked](crate::check_name) names that sandboxes start from.
#[async_trait]
pub trait Templates: Send + Sync {
    /// Builds one, and passes on its log as it comes. Steps that are unchanged may be cached.
    ///
    /// An earlier build of that name stays in use until this one is ready, or else this is the
    /// conflict `template.exists`. A failure is `template.build-failed`, with the step and the
    /// end of the log. It may leave a template that is not ready, as may dropping the future.
    async fn build(&self, name: &str, recipe: &Recipe, log: Log<'_>) -> Result<()>;

    /// The templates whose names start with `prefix`.
    async fn list(&self, prefix: &str) -> Result<Vec<TemplateInfo>>;

    /// Deletes a template, and never a snapshot. Succeeds if there is none.
    ///
    /// A provider whose sandboxes need theirs refuses meanwhile, with [`in_use`].
    async fn delete(&self, name: &str) -> Result<()>;
}

/// A template that has been built, or tried.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct TemplateInfo {
    /// What [`SandboxSpec::template`](crate::SandboxSpec::template) takes.
    pub name: String,
    /// `ready`, or the provider's word for why not.
    pub status: String,
}

impl TemplateInfo {
    /// Describes one.
    pub fn new(name: impl Into<String>, status: impl Into<String>) -> Self {
        Self { name: name.into(), status: status.into() }
    }
}

/// Whether a template's name is that of a container image: `oci://REGISTRY/NAME:TAG`.
pub fn is_image(template: &str) -> bool {
    template.starts_with("oci://")
}

/// The conflict `template.in-use`.
pub fn in_use(name: &str) -> Failure {
    let message = format!("sandboxes still use the template `{name}`; destroy them first");
    Failure::new(FailureKind::Conflict, "template.in-use", message)
}

//! The languages, each with its recipe.

mod c;
mod go;
mod python;
mod rust;
mod typescript;

use std::{path::Path, str::FromStr};

use serde::Deserialize;

use crate::{context::BuildContext, error::Result};

/// How one language's source becomes a component.
pub(crate) trait Recipe {
    /// Checks for the language, installs the pinned tools, and lays out the SDK with its bindings.
    fn prepare(&self, context: &BuildContext<'_>) -> Result;

    /// Writes the component of a prepared project to `component`.
    fn build(&self, context: &BuildContext<'_>, component: &Path) -> Result;
}

/// What a plugin is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Language {
    /// `rust`.
    Rust,
    /// `python`.
    Python,
    /// `ts`: TypeScript, or plain JavaScript.
    TypeScript,
    /// `go`.
    Go,
    /// `c`.
    C,
}

impl Language {
    /// All of them.
    pub const ALL: &[Self] = &[Self::Rust, Self::Python, Self::TypeScript, Self::Go, Self::C];

    /// Its name in `sandplug.toml` and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::TypeScript => "ts",
            Self::Go => "go",
            Self::C => "c",
        }
    }

    pub(crate) fn recipe(self) -> &'static dyn Recipe {
        match self {
            Self::Rust => &rust::Rust,
            Self::Python => &python::Python,
            Self::TypeScript => &typescript::TypeScript,
            Self::Go => &go::Go,
            Self::C => &c::C,
        }
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let known = Self::ALL.iter().copied();
        known.clone().find(|language| language.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = known.map(Self::name).collect();
            format!("`{name}` is not one of the languages: {}", names.join(", "))
        })
    }
}

impl TryFrom<String> for Language {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<Self, String> {
        name.parse()
    }
}

//! What `sandplug doctor` reports.

/// One thing that local sandboxes need, and whether this machine has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: String,
    /// What is wrong, if anything is.
    pub problem: Option<String>,
    /// What to do about the problem.
    pub fix: Option<String>,
}

impl Check {
    #[cfg(local_sandboxes)]
    pub(crate) fn passed(name: &str) -> Self {
        Self { name: name.into(), problem: None, fix: None }
    }

    pub(crate) fn failed(name: &str, problem: impl Into<String>, fix: &str) -> Self {
        Self { name: name.into(), problem: Some(problem.into()), fix: Some(fix.into()) }
    }
}

//! What a sandbox may reach, always inside the policy.

use crate::{Failure, NetworkRules, Refusal, Sandbox, host::network};

impl Sandbox {
    /// Its outgoing connections.
    pub fn network(&self) -> Network<'_> {
        Network(self)
    }
}

/// A sandbox's outgoing connections, from [`Sandbox::network`].
#[derive(Clone, Copy, Debug)]
pub struct Network<'a>(&'a Sandbox);

impl Network<'_> {
    /// The rules in force, or rules that permit the same.
    pub fn get(self) -> Result<NetworkRules, Failure> {
        Ok(network::get_rules(&self.0.0)?)
    }

    /// Replaces all rules, and returns once new connections are held to them.
    pub fn set(self, rules: &NetworkRules) -> Result<(), Failure> {
        Ok(network::set_rules(&self.0.0, Some(rules))?)
    }

    /// Goes back to the policy's rules.
    pub fn reset(self) -> Result<(), Failure> {
        Ok(network::set_rules(&self.0.0, None)?)
    }

    /// What it was refused since this tool call began, newest first. Needs the feature `network.log`.
    pub fn refusals(self) -> Result<Vec<Refusal>, Failure> {
        Ok(network::list_refusals(&self.0.0)?)
    }
}

impl NetworkRules {
    /// Lets nothing through.
    pub fn none() -> Self {
        Self { allow: Vec::new(), deny: Vec::new() }
    }

    /// Lets through what these rules match.
    pub fn allow(rules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allow: rules.into_iter().map(Into::into).collect(), deny: Vec::new() }
    }

    /// Makes exceptions for what these rules match.
    #[must_use]
    pub fn deny(mut self, rules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.deny.extend(rules.into_iter().map(Into::into));
        self
    }
}

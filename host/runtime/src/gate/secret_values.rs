//! The values of an instance's secrets, which no guest is ever given.

use std::{collections::BTreeMap, env, fs::File, io::Read, path::Path};

use sandplug_sandbox::{Failure, FailureKind, Result, redact::Redactor};
use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Policy, SecretGrant};

const MAX_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Secrets {
    values: BTreeMap<String, SecretString>,
    redactor: Redactor,
}

impl Secrets {
    /// Adds those that the policy finds itself to the embedder's. Each that it names must be there.
    pub(crate) fn gather(
        policy: &Policy,
        mut values: BTreeMap<String, SecretString>,
    ) -> Result<Self, Error> {
        let unfit = |name: &str, reason| Error::Setting(format!("the secret `{name}` {reason}"));
        policy.check_secrets().map_err(|reason| Error::Setting(format!("the secret {reason}")))?;
        for (name, grant) in &policy.secrets {
            let found = find(grant).map_err(|reason| unfit(name, reason))?;
            let reason = match (found, values.contains_key(name)) {
                (Some(value), false) => {
                    values.insert(name.clone(), value.into());
                    continue;
                }
                (None, true) => continue,
                (Some(_), true) => "is given by both the policy and the embedder; keep one",
                (None, false) => "has no value; give it `from-env` or `from-file` in the policy",
            };
            return Err(unfit(name, reason.into()));
        }
        for (name, value) in &values {
            if !(1..=MAX_BYTES).contains(&value.expose_secret().len()) {
                return Err(unfit(name, "is empty, or longer than 64 KiB".into()));
            }
        }
        let redactor = Redactor::new(values.values().map(ExposeSecret::expose_secret));
        Ok(Self { values, redactor })
    }

    pub(crate) fn value(&self, name: &str) -> Result<&str> {
        self.values.get(name).map(ExposeSecret::expose_secret).ok_or_else(|| {
            Failure::new(
                FailureKind::NotFound,
                "secret.not-found",
                format!("the secret `{name}` has no value"),
            )
        })
    }

    pub(crate) fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}

fn find(grant: &SecretGrant) -> Result<Option<String>, String> {
    let text = match (&grant.from_env, &grant.from_file) {
        (Some(name), _) => env::var(name)
            .map_err(|_| format!("comes from ${name}; set that environment variable"))?,
        (_, Some(path)) => {
            read(path).map_err(|error| format!("comes from {}: {error}", path.display()))?
        }
        _ => return Ok(None),
    };
    // What an editor or `echo` adds is no part of it.
    Ok(Some(text.trim_start_matches('\u{feff}').trim().into()))
}

fn read(path: &Path) -> std::io::Result<String> {
    let mut text = String::new();
    File::open(path)?.take(2 * MAX_BYTES as u64).read_to_string(&mut text).and(Ok(text))
}

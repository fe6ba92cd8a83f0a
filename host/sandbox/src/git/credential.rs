//! Giving git a password for one server, and learning that a server wanted one.
//!
//! The password travels on stdin, and from there into the environment of that one git. It is in
//! no URL, argument or file, and git's own helpers are not told of it. Where the provider can,
//! git gets only a placeholder that way.

use std::{fmt, mem, sync::Arc};

use bstr::ByteSlice;

use super::{ConfigScope, Git, command, succeeded};
use crate::{
    Command, Egress, Failure, FailureKind, Origin, Output, Placeholder, Program, Result,
    SecretProxy, Stdin,
};

const RECEIVE: &str = r#"IFS= read -r SANDPLUG_GIT_USER && IFS= read -r SANDPLUG_GIT_PASSWORD &&
export SANDPLUG_GIT_USER SANDPLUG_GIT_PASSWORD && exec "$@""#;
const ANSWER: &str = r#"!answer() { test "$1" != get ||
printf 'username=%s\npassword=%s\n' "$SANDPLUG_GIT_USER" "$SANDPLUG_GIT_PASSWORD"; }; answer"#;
/// The last helper is asked only if no other had an answer, and is told of each that is refused.
const WITNESS: &str = r#"!witness() { test "$1" = store || echo sandplug:401 >&2; }; witness"#;
const WITNESSED: &str = "sandplug:401\n";

/// A user and a password or token, which git offers to one server alone.
#[derive(Clone)]
pub struct Credential {
    origin: Origin,
    username: String,
    password: String,
    /// What turns the password, which is then a placeholder, into the real one.
    proxy: Option<Arc<SecretProxy>>,
}

impl Credential {
    /// Refuses what git's protocol for credentials cannot carry.
    pub fn new(
        origin: Origin,
        username: impl Into<String>,
        password: impl Into<String>,
    ) -> Result<Self> {
        let (username, password) = (username.into(), password.into());
        if [&username, &password].iter().any(|it| it.is_empty() || it.contains(['\n', '\r', '\0']))
        {
            let message = "a user and a password must each be one line, and not empty";
            return Err(Failure::invalid("git.credential", message));
        }
        Ok(Self { origin, username, password, proxy: None })
    }

    /// One that works in one sandbox until it is dropped, and keeps the password out of there.
    pub async fn behind_placeholder(mut self, egress: &dyn Egress) -> Result<Self> {
        let password = mem::take(&mut self.password);
        let placeholder = Placeholder::new("git", self.origin.clone(), "Authorization", password);
        self.proxy = Some(Arc::new(egress.open_secret_proxy(&placeholder).await?));
        self.password = placeholder.text();
        Ok(self)
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("origin", &self.origin).finish_non_exhaustive()
    }
}

impl Git<'_> {
    /// Writes a credential to the user's `~/.git-credentials`, for every later git in the sandbox.
    ///
    /// Whatever runs there can read it, and a snapshot holds it.
    pub async fn store_credential(&self, credential: &Credential) -> Result<()> {
        let Credential { origin, username, password, .. } = credential;
        let helper = format!("credential.{origin}.helper");
        self.set_config(&helper, "store", ConfigScope::Global).await?;
        let record = format!("url={origin}\nusername={username}\npassword={password}\n");
        let approve = command(&["credential", "approve"]).stdin(Stdin::Bytes(record.into()));
        succeeded(self.attempt(&approve).await?).map(drop)
    }

    /// Runs a command that talks to a server.
    pub(super) async fn exchange(
        &self,
        mut command: Command,
        credential: Option<&Credential>,
    ) -> Result<Output> {
        let mut argv = Vec::new();
        let mut settings = Vec::new();
        if let Some(Credential { origin, username, password, proxy }) = credential {
            argv.extend(["sh", "-c", RECEIVE, "sandplug-git"]);
            settings.push("credential.helper=".into());
            settings.push(format!("credential.{origin}.helper={ANSWER}"));
            command.stdin = Stdin::Bytes(format!("{username}\n{password}\n").into());
            if let Some(proxy) = proxy {
                settings.push(format!("http.{origin}.proxy={}", proxy.url));
                command = command.env("GIT_SSL_CAINFO", &proxy.certificates).env("no_proxy", "");
            }
        }
        settings.push(format!("credential.helper={WITNESS}"));
        argv.push("git");
        argv.extend(settings.iter().flat_map(|setting| ["-c", setting]));
        argv.extend(command.argv().into_iter().skip(1));
        command.program = Program::Argv(argv.into_iter().map(Into::into).collect());

        let mut output = self.attempt(&command).await?;
        if !output.status.success() && output.stderr.contains_str(WITNESSED) {
            return Err(unauthenticated(credential));
        }
        // A server's own words are in git's, and could repeat it.
        if let Some(Credential { password, .. }) = credential {
            output.stderr = output.stderr.replace(password, "[redacted]");
            output.stdout = output.stdout.replace(password, "[redacted]");
        }
        Ok(output)
    }
}

fn unauthenticated(credential: Option<&Credential>) -> Failure {
    let message = match credential {
        Some(Credential { origin, .. }) => {
            format!(
                "authentication failed: the server refused the credential, or the credential was not sent because it is only for {origin}"
            )
        }
        None => "the server requires a credential; none was given, and no stored one was accepted"
            .into(),
    };
    Failure::new(FailureKind::Unauthenticated, "git.authentication", message)
}

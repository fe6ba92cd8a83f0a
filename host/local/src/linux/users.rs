//! Looks up who a command or a file call acts as.

use sandplug_init::{
    accounts::{MAX_FILE_BYTES, User},
    commands::{unknown_user, unlisted_user},
};
use sandplug_sandbox::{Files, Result};

use super::{files::LocalFiles, link::Link};

/// One of the two that every sandbox has.
pub(super) fn usual(name: &str) -> Result<User> {
    User::usual(name).ok_or_else(|| unknown_user(name, "use `user` or `root`"))
}

/// By the `/etc/passwd` and `/etc/group` that a sandbox with separate users has now.
pub(super) async fn find(link: &Link, name: &str) -> Result<User> {
    let user = match User::usual(name) {
        None => User::from_passwd(&read(link, "/etc/passwd").await?, name),
        usual => usual,
    };
    let user = user.ok_or_else(|| unlisted_user(name))?;
    Ok(user.with_groups(&read(link, "/etc/group").await?, name))
}

/// A sandbox that has broken one of these files can still be repaired as `root`.
async fn read(link: &Link, path: &str) -> Result<String> {
    match LocalFiles::Sandbox(link.clone()).read(&path.parse()?, MAX_FILE_BYTES).await {
        Err(failure) if failure.code().starts_with("file.") => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).into()),
    }
}

//! Looks up a command's user here, which spares the host a round trip for each file.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
};

use crate::{
    accounts::{MAX_FILE_BYTES, User},
    sys::abi::{O_NOCTTY, O_NONBLOCK},
};

pub(crate) fn find_user(name: &str) -> Option<User> {
    let read = |path| read(path).unwrap_or_default();
    let user = User::usual(name).or_else(|| User::from_passwd(&read("/etc/passwd"), name))?;
    Some(user.with_groups(&read("/etc/group"), name))
}

/// Never waits, whatever the sandbox has put at `path`.
fn read(path: &str) -> io::Result<String> {
    let file = File::options().read(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path)?;
    let mut bytes = Vec::new();
    if file.metadata()?.is_file() {
        file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

//! Who a command or a file call acts as.

use sandplug_sandbox::{Failure, FailureKind, Files, Result, SandboxPath};

use super::{
    files::LocalFiles,
    link::Link,
    protocol::{Account, USER_ID},
};

const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_GROUPS: usize = 1024;

pub(super) struct User {
    pub(super) home: String,
    pub(super) account: Account,
}

impl User {
    /// One of the two that every sandbox has.
    pub(super) fn usual(name: &str) -> Result<Self> {
        let (id, home) = match name {
            "root" => (0, "/root".into()),
            "user" => (USER_ID, SandboxPath::home().to_string()),
            _ => return Err(unknown(name, "use `user` or `root`")),
        };
        Ok(Self { home, account: Account { uid: id, gid: id, groups: Vec::new() } })
    }

    /// By the `/etc/passwd` and `/etc/group` that a sandbox with separate users has now.
    pub(super) async fn find(link: &Link, name: &str) -> Result<Self> {
        let mut user = Self::usual(name).ok();
        if user.is_none() {
            let passwd = read(link, "/etc/passwd").await?;
            user = passwd.lines().find_map(|line| Self::from_line(line, name));
        }
        let mut user =
            user.ok_or_else(|| unknown(name, "use one from the sandbox's /etc/passwd"))?;
        let groups = read(link, "/etc/group").await?;
        let joined = groups.lines().filter_map(|line| {
            let [_, _, gid, members] = fields(line)?;
            members.split(',').any(|member| member == name).then(|| gid.parse().ok())?
        });
        user.account.groups =
            joined.filter(|&gid: &u32| u16::try_from(gid).is_ok()).take(MAX_GROUPS).collect();
        Ok(user)
    }

    /// `wanted` is a name, or a uid as a Dockerfile's `USER` may give.
    fn from_line(line: &str, wanted: &str) -> Option<Self> {
        let [name, _, uid, gid, _, home, _] = fields(line)?;
        let account =
            Account { uid: uid.parse().ok()?, gid: gid.parse().ok()?, groups: Vec::new() };
        [name, uid].contains(&wanted).then(|| Self { home: format!("{home:.4096}"), account })
    }
}

fn fields<const N: usize>(line: &str) -> Option<[&str; N]> {
    line.splitn(N, ':').collect::<Vec<_>>().try_into().ok()
}

/// A sandbox that has broken one of these files can still be repaired as `root`.
async fn read(link: &Link, path: &str) -> Result<String> {
    match LocalFiles::Sandbox(link.clone()).read(&path.parse()?, MAX_FILE_BYTES).await {
        Err(failure) if failure.code().starts_with("file.") => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).into()),
    }
}

fn unknown(name: &str, fix: &str) -> Failure {
    Failure::new(
        FailureKind::Invalid,
        "user.unknown",
        format!("there is no user `{name:.64}`; {fix}"),
    )
}

//! Who a command or a file call acts as.

use super::protocol::{Account, USER_ID};

/// The most of `/etc/passwd` or `/etc/group` that is read.
pub const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_GROUPS: usize = 1024;

pub struct User {
    pub home: String,
    pub account: Account,
}

impl User {
    /// One of the two that every sandbox has, so that a broken `/etc/passwd` can be repaired.
    pub fn usual(name: &str) -> Option<Self> {
        let (id, home) = match name {
            "root" => (0, "/root"),
            "user" => (USER_ID, "/home/user"),
            _ => return None,
        };
        Some(Self { home: home.into(), account: Account { uid: id, gid: id, groups: Vec::new() } })
    }

    /// `wanted` is a name, or a uid as a Dockerfile's `USER` may give.
    pub fn from_passwd(passwd: &str, wanted: &str) -> Option<Self> {
        passwd.lines().find_map(|line| {
            let [name, _, uid, gid, _, home, _] = fields(line)?;
            let account =
                Account { uid: uid.parse().ok()?, gid: gid.parse().ok()?, groups: Vec::new() };
            [name, uid].contains(&wanted).then(|| Self { home: format!("{home:.4096}"), account })
        })
    }

    /// Adds the groups that list `name` in this `/etc/group`.
    #[must_use]
    pub fn with_groups(mut self, groups: &str, name: &str) -> Self {
        let joined = groups.lines().filter_map(|line| {
            let [_, _, gid, members] = fields(line)?;
            members.split(',').any(|member| member == name).then(|| gid.parse().ok())?
        });
        self.account.groups =
            joined.filter(|&gid: &u32| u16::try_from(gid).is_ok()).take(MAX_GROUPS).collect();
        self
    }
}

fn fields<const N: usize>(line: &str) -> Option<[&str; N]> {
    line.splitn(N, ':').collect::<Vec<_>>().try_into().ok()
}

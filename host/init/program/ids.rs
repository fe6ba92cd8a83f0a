//! Maps a sandbox's users to ids of the host.
//!
//! `user` is always the same on the host, so any sandbox can share a volume with any other.

use std::{
    fs::{self, File},
    io::{self, PipeWriter, Read, Write},
    process::{Command, Stdio, exit},
};

use crate::{
    protocol::{HostIds, ID_COUNT, USER_ID},
    sys::{
        abi::{EPERM, SIGKILL, getegid, geteuid},
        process,
    },
};

/// Maps the ids of the user namespace that this process is about to enter.
pub(crate) enum Mapper {
    /// A process may map its own uid and gid by itself.
    Own(u32, u32),
    /// A range takes a process that has stayed outside. It waits for a byte on this pipe.
    Helper(PipeWriter),
}

impl Mapper {
    pub(crate) fn prepare(ids: HostIds) -> io::Result<Self> {
        let (uid, gid) = ids.user.map_or((geteuid(), getegid()), |id| (id, id));
        let Some(first) = ids.others else { return Ok(Self::Own(uid, gid)) };
        let ((mut waiting, go), target) = (io::pipe()?, std::process::id());
        if process::fork()?.is_some() {
            return Ok(Self::Helper(go));
        }
        drop(go);
        let (uids, gids) = (ranges(uid, first.0), ranges(gid, first.1));
        let mapped = waiting.read_exact(&mut [0]).and_then(|()| match ids.user {
            Some(_) => write_maps(target, &uids, &gids),
            None => ask_for_maps(target, &uids, &gids),
        });
        exit(mapped.is_err().into())
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        match self {
            Self::Own(uid, gid) => map_one("self", USER_ID, (uid, gid)),
            Self::Helper(mut go) => match go.write_all(&[0]).map(|()| process::reap(true))? {
                Some((_, 0)) => Ok(()),
                _ => Err(io::Error::from_raw_os_error(EPERM)),
            },
        }
    }
}

/// A user namespace below the init's, so that no command has power over the init or the mounts.
pub(crate) enum Users {
    /// Only `root` enters it, where the sandbox's one uid reads as 0.
    One(File),
    /// Every command enters it. Linux then counts the processes of all users together.
    Separate(File),
    /// An engine allows no such namespace. There, commands have fewer capabilities than the init.
    Container,
}

impl Users {
    /// Call it while nothing hostile runs, since its helper can be traced.
    pub(crate) fn create(ids: HostIds) -> io::Result<Self> {
        let helper = process::idle_in_user_namespace()?;
        if ids.others.is_some() {
            let same = ranges(USER_ID, 0).map(|[inside, _, count]| [inside, inside, count]);
            write_maps(helper.cast_unsigned(), &same, &same)?;
        } else {
            map_one(&helper.to_string(), 0, (USER_ID, USER_ID))?;
        }
        let namespace = File::open(format!("/proc/{helper}/ns/user"))?;
        process::kill(helper, SIGKILL);
        process::reap(true);
        Ok(if ids.others.is_some() { Self::Separate(namespace) } else { Self::One(namespace) })
    }
}

/// Each has the first id inside, the first outside, and their number.
type Ranges = [[u32; 3]; 3];

fn ranges(user: u32, first: u32) -> Ranges {
    let above = USER_ID + 1;
    [[0, first, USER_ID], [USER_ID, user, 1], [above, first + USER_ID, ID_COUNT - above]]
}

fn write_maps(pid: u32, uids: &Ranges, gids: &Ranges) -> io::Result<()> {
    let text =
        |map: &Ranges| map.map(|[from, to, count]| format!("{from} {to} {count}\n")).concat();
    fs::write(format!("/proc/{pid}/uid_map"), text(uids))?;
    fs::write(format!("/proc/{pid}/gid_map"), text(gids))
}

/// Through the setuid programs that hold an ordinary user to `/etc/subuid` and `/etc/subgid`.
fn ask_for_maps(pid: u32, uids: &Ranges, gids: &Ranges) -> io::Result<()> {
    let start = |program: &str, map: &Ranges| {
        let numbers = [pid].into_iter().chain(map.concat()).map(|number| number.to_string());
        let mut command = Command::new(program);
        command
            .args(numbers)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    for helper in [start("newuidmap", uids), start("newgidmap", gids)] {
        if !helper?.wait()?.success() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
    }
    Ok(())
}

fn map_one(process: &str, inside: u32, (uid, gid): (u32, u32)) -> io::Result<()> {
    fs::write(format!("/proc/{process}/setgroups"), "deny")?;
    fs::write(format!("/proc/{process}/uid_map"), format!("{inside} {uid} 1"))?;
    fs::write(format!("/proc/{process}/gid_map"), format!("{inside} {gid} 1"))
}

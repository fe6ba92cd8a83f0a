//! Turns a fork of the init into a command.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::OwnedFd,
        unix::{
            fs::{MetadataExt, fchown},
            process::CommandExt,
        },
    },
    process::{Command, exit},
};

use crate::{
    caps::CapWatcher,
    ids::Users,
    isolate::Step,
    protocol::{Account, Reply, Start, USER_ID},
    sys::{
        abi::{APT_CAPABILITIES, EACCES, ROOTS_CAPABILITIES},
        files, privileges, process, terminals,
    },
    tree::CommandMark,
};

/// What confines every command.
pub(crate) struct Spawner {
    pub(crate) users: Users,
    filter: Vec<u64>,
    oom_score: OomScore,
    /// Opened before any command has run, since root in a container can replace it.
    null: File,
}

/// How readily the kernel kills the init when memory runs out. A command inherits the highest.
pub(crate) struct OomScore {
    /// Opened while the init could be traced. A command could not open its own before its exec.
    file: File,
    usual: Vec<u8>,
}

impl OomScore {
    pub(crate) fn open() -> io::Result<Self> {
        let path = "/proc/self/oom_score_adj";
        Ok(Self { file: File::options().write(true).open(path)?, usual: fs::read(path)? })
    }

    fn fork_with_highest(&self) -> io::Result<Option<i32>> {
        (&self.file).write_all(b"1000")?;
        let forked = process::fork();
        if !matches!(forked, Ok(None)) {
            let _ = (&self.file).write_all(&self.usual);
        }
        forked
    }
}

/// The init's ends of a command's streams. None of them blocks.
pub(crate) struct Streams {
    pub(crate) input: Option<File>,
    /// Stdout and stderr.
    pub(crate) outputs: [Option<File>; 2],
    /// The command's own end of its terminal. Holding it keeps the terminal from hanging up.
    pub(crate) terminal: Option<File>,
}

impl Spawner {
    pub(crate) fn new(users: Users, filter: Vec<u64>, oom_score: OomScore) -> io::Result<Self> {
        Ok(Self { users, filter, oom_score, null: File::open("/dev/null")? })
    }

    /// Does not wait for the exec: another process could stop the child before it.
    pub(crate) fn spawn(
        &self,
        id: u64,
        command: &Start,
        account: Option<Account>,
        caps: &mut CapWatcher,
    ) -> Result<(i32, Streams), Reply> {
        let usual = if command.as_root { 0 } else { USER_ID };
        let account = account.unwrap_or(Account { uid: usual, gid: usual, groups: Vec::new() });
        let find_cwd = || files::open_folder(&command.cwd);
        // Whether another user may enter it shows when the command does.
        let is_other = account.uid != USER_ID && matches!(self.users, Users::Separate(_));
        let cwd = if is_other { privileges::with_search(find_cwd) } else { find_cwd() }
            .map_err(|error| Reply::BadCwd { errno: error.raw_os_error().unwrap_or_default() })?;
        if matches!(self.users, Users::Container) && !may_enter(&account, &cwd) {
            return Err(Reply::BadCwd { errno: EACCES });
        }
        let mark = CommandMark::of(id).step("mark the command")?;
        let (streams, stdio) = match command.terminal {
            Some(size) => open_terminal(size, command.raw).step("open a terminal")?,
            None => open_pipes(command.takes_input, &self.null).step("open pipes")?,
        };
        if let Some(pid) = self.oom_score.fork_with_highest().step("start a process")? {
            return Ok((pid, streams));
        }

        let (program, arguments) = match command.argv.split_first() {
            Some((program, arguments)) => (program.as_str(), arguments),
            None => ("", &[][..]),
        };
        let run = |program| {
            Command::new(program).args(arguments).env_clear().envs(command.env.clone()).exec()
        };
        let confined =
            caps.confine_self().and_then(|()| self.confine(command, &account, mark, &cwd, &stdio));
        let error = match confined.map(|()| run(program)) {
            // An image with no bash still runs scripts and terminals.
            Ok(error) if error.kind() == io::ErrorKind::NotFound && is_shell(command) => run("sh"),
            Ok(error) | Err(error) => error,
        };
        // The codes that shells use.
        let (code, fix) = match error.kind() {
            io::ErrorKind::NotFound => (127, "; install it, or use a template that has it"),
            _ => (126, ""),
        };
        let [_, _, mut stderr] = stdio;
        let _ = writeln!(stderr, "{program}: {error}{fix}");
        exit(code)
    }

    fn confine(
        &self,
        command: &Start,
        account: &Account,
        mark: CommandMark,
        cwd: &File,
        stdio: &[File; 3],
    ) -> io::Result<()> {
        mark.put_on_self()?;
        process::new_session()?;
        files::set_stdio(stdio)?;
        if command.terminal.is_some() {
            terminals::control_by_stdin()?;
        }
        process::unblock_signals()?;
        match &self.users {
            Users::One(root) => {
                if command.as_root {
                    privileges::join_user_namespace(root)?;
                }
                privileges::drop_all()?;
                privileges::install_seccomp_filter(&self.filter)?;
            }
            Users::Separate(namespace) => {
                privileges::join_user_namespace(namespace)?;
                // While it has every capability, so that `sudo` can still work under it.
                privileges::install_seccomp_filter(&self.filter)?;
                Self::become_user(command, account, stdio, &ROOTS_CAPABILITIES)?;
            }
            Users::Container => {
                // Until its exec it has the init's descriptors.
                privileges::set_traceable(false)?;
                Self::become_user(command, account, stdio, APT_CAPABILITIES)?;
            }
        }
        files::enter_folder(cwd)
    }

    fn become_user(
        command: &Start,
        account: &Account,
        stdio: &[File; 3],
        capabilities: &[u32],
    ) -> io::Result<()> {
        let reads_null = !command.takes_input && command.terminal.is_none();
        for stream in stdio.iter().skip(reads_null.into()) {
            // So that it can open `/dev/stderr`.
            let _ = fchown(stream, Some(account.uid), None);
        }
        privileges::become_confined_user(account, capabilities)
    }
}

/// By its mode, since the init of a container could enter any folder itself.
fn may_enter(account: &Account, folder: &File) -> bool {
    folder.metadata().is_ok_and(|found| {
        let is_in_group = account.gid == found.gid() || account.groups.contains(&found.gid());
        let others = if is_in_group { 0o010 } else { 0o001 };
        account.uid == 0
            || found.mode() & if account.uid == found.uid() { 0o100 } else { others } != 0
    })
}

/// Whether it is the default shell, for a script or for a terminal.
fn is_shell(command: &Start) -> bool {
    let words: Vec<_> = command.argv.iter().map(String::as_str).collect();
    matches!(words.as_slice(), ["bash"] | ["bash", "-c" | "-lc", "--", _])
}

fn open_terminal(size: (u16, u16), raw: bool) -> io::Result<(Streams, [File; 3])> {
    let (outer, inner) = terminals::open(raw)?;
    terminals::resize(&outer, size)?;
    let stdio = [inner.try_clone()?, inner.try_clone()?, inner.try_clone()?];
    let input = Some(outer.try_clone()?);
    Ok((Streams { input, outputs: [Some(outer), None], terminal: Some(inner) }, stdio))
}

fn open_pipes(takes_input: bool, null: &File) -> io::Result<(Streams, [File; 3])> {
    let (stdin, input) = if takes_input {
        pipe().map(|(reader, writer)| (reader, Some(writer)))?
    } else {
        (null.try_clone()?, None)
    };
    let ((output, stdout), (errors, stderr)) = (pipe()?, pipe()?);
    input.iter().chain([&output, &errors]).try_for_each(files::set_nonblocking)?;
    let streams = Streams { input, outputs: [Some(output), Some(errors)], terminal: None };
    Ok((streams, [stdin, stdout, stderr]))
}

fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = io::pipe()?;
    Ok((OwnedFd::from(reader).into(), OwnedFd::from(writer).into()))
}

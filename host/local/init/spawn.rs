//! Turns a fork of the init into a command.

use std::{
    fs::File,
    io::{self, Write},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, exit},
};

use crate::{
    isolate::Step,
    protocol::{Reply, Start},
    sys::{files, privileges, process, terminals},
    tree::CommandMark,
};

/// What confines every command.
pub(crate) struct Spawner {
    pub(crate) root_namespace: File,
    pub(crate) filter: Vec<u64>,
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
    /// Does not wait for the exec: another process could stop the child before it.
    pub(crate) fn spawn(&self, id: u64, command: &Start) -> Result<(i32, Streams), Reply> {
        let cwd = files::open_folder(&command.cwd)
            .map_err(|error| Reply::BadCwd { errno: error.raw_os_error().unwrap_or_default() })?;
        let mark = CommandMark::of(id).step("mark the command")?;
        let (streams, stdio) = match command.terminal {
            Some(size) => open_terminal(size, command.raw).step("open a terminal")?,
            None => open_pipes(command.takes_input).step("open pipes")?,
        };
        if let Some(pid) = process::fork().step("start a process")? {
            return Ok((pid, streams));
        }

        let (program, arguments) = match command.argv.split_first() {
            Some((program, arguments)) => (program.as_str(), arguments),
            None => ("", &[][..]),
        };
        let error = match self.confine(command, mark, &cwd, &stdio) {
            Ok(()) => Command::new(program).args(arguments).envs(command.env.clone()).exec(),
            Err(error) => error,
        };
        let [_, _, mut stderr] = stdio;
        let _ = writeln!(stderr, "{program}: {error}");
        // The codes that shells use.
        exit(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }

    fn confine(
        &self,
        command: &Start,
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
        files::enter_folder(cwd)?;
        if command.as_root {
            privileges::join_user_namespace(&self.root_namespace)?;
            privileges::drop_all()?;
        }
        process::unblock_signals()?;
        privileges::install_seccomp_filter(&self.filter)
    }
}

fn open_terminal(size: (u16, u16), raw: bool) -> io::Result<(Streams, [File; 3])> {
    let (outer, inner) = terminals::open(raw)?;
    terminals::resize(&outer, size)?;
    let stdio = [inner.try_clone()?, inner.try_clone()?, inner.try_clone()?];
    let input = Some(outer.try_clone()?);
    Ok((Streams { input, outputs: [Some(outer), None], terminal: Some(inner) }, stdio))
}

fn open_pipes(takes_input: bool) -> io::Result<(Streams, [File; 3])> {
    let (stdin, input) = if takes_input {
        pipe().map(|(reader, writer)| (reader, Some(writer)))?
    } else {
        (File::open("/dev/null")?, None)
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

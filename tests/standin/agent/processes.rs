//! Starts commands. They stay zombies until the stand-in asks to reap them.

use std::{
    io,
    os::fd::OwnedFd,
    process::{Command, Stdio},
};

use crate::{Reply, invalid, number, sys};

/// `input` is `pipe`, `null`, or a terminal's size as `ROWSxCOLS`.
///
/// Replies with the pid, and with the terminal or else stdout, stderr and perhaps stdin.
pub(crate) fn spawn(
    input: &str,
    cwd: &str,
    env: &[&str],
    argv: &[&str],
    reply: &mut Reply,
) -> io::Result<()> {
    let (program, arguments) = argv.split_first().ok_or_else(invalid)?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(cwd).env_clear();
    command.envs(env.iter().filter_map(|variable| variable.split_once('=')));

    if let Some((rows, cols)) = input.split_once('x') {
        let (outer, inner) = sys::open_terminal(number(rows)?, number(cols)?)?;
        command.stdin(inner.try_clone()?).stdout(inner.try_clone()?).stderr(inner);
        sys::lead_session_on_stdin(&mut command);
        reply.descriptors.push(outer.into());
    } else {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.stdin(if input == "pipe" { Stdio::piped() } else { Stdio::null() });
    }

    sys::reset_reserved_signals(&mut command);
    let child = command.spawn()?;
    reply.fields.push(child.id().to_string());
    reply.descriptors.extend(child.stdout.map(OwnedFd::from));
    reply.descriptors.extend(child.stderr.map(OwnedFd::from));
    reply.descriptors.extend(child.stdin.map(OwnedFd::from));
    Ok(())
}

//! Starts commands. They stay zombies until the stand-in asks to reap them.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::PermissionsExt,
    },
    process::{self, Command, Stdio},
    sync::{Mutex, PoisonError},
};

use crate::{Reply, invalid, number, sys};

/// The ends of pipes that a running shell may open, by their paths.
static LENT: Mutex<BTreeMap<String, OwnedFd>> = Mutex::new(BTreeMap::new());

/// `manner` is `plain`, `session` or `locked`. `input` is `pipe`, `null`, or a terminal's size as `ROWSxCOLS`.
///
/// Replies with the pid, and with the terminal or else stdout, stderr and perhaps stdin.
pub(crate) fn spawn(
    manner: &str,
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

    let inner_end = |end: OwnedFd| {
        let file = fs::File::from(end);
        if manner == "locked" {
            file.set_permissions(Permissions::from_mode(0o000))?;
        }
        io::Result::Ok(file)
    };
    if let Some((rows, cols)) = input.split_once('x') {
        let (outer, inner) = sys::open_terminal(number(rows)?, number(cols)?)?;
        let inner = inner_end(inner)?;
        command.stdin(inner.try_clone()?).stdout(inner.try_clone()?).stderr(inner);
        sys::lead_session_on_stdin(&mut command);
        reply.descriptors.push(outer.into());
    } else {
        let (stdout, stderr) = (io::pipe()?, io::pipe()?);
        command.stdout(inner_end(stdout.1.into())?).stderr(inner_end(stderr.1.into())?);
        reply.descriptors.extend([stdout.0.into(), stderr.0.into()]);
        command.stdin(Stdio::null());
        if input == "pipe" {
            let (reader, writer) = io::pipe()?;
            command.stdin(inner_end(reader.into())?);
            reply.descriptors.push(writer.into());
        }
        if manner == "session" {
            sys::lead_session(&mut command);
        }
    }

    sys::reset_reserved_signals(&mut command);
    reply.fields.push(command.spawn()?.id().to_string());
    Ok(())
}

/// Appends three fields for each living process: its pid, its parent's and its session's.
pub(crate) fn list(fields: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir("/proc")?.flatten() {
        let pid = entry.file_name().display().to_string();
        let Ok(stat) = number::<u32>(&pid).and_then(|_| fs::read(entry.path().join("stat"))) else {
            continue;
        };
        let stat = String::from_utf8_lossy(&stat);
        let after_name: Vec<_> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
        if let [state, parent, _group, session, ..] = *after_name
            && state != "Z"
        {
            fields.extend([pid, parent.into(), session.into()]);
        }
    }
    Ok(())
}

/// Makes a stdout, a stderr and a stdin for a command in a shell that already runs.
///
/// Replies with the outer ends, and with the paths that open the inner ones.
pub(crate) fn lend_pipes(reply: &mut Reply) -> io::Result<()> {
    for is_input in [false, false, true] {
        let (reader, writer) = io::pipe()?;
        let (inner, outer): (OwnedFd, OwnedFd) =
            if is_input { (reader.into(), writer.into()) } else { (writer.into(), reader.into()) };
        let path = format!("/proc/{}/fd/{}", process::id(), inner.as_raw_fd());
        LENT.lock().unwrap_or_else(PoisonError::into_inner).insert(path.clone(), inner);
        reply.fields.push(path);
        reply.descriptors.push(outer);
    }
    Ok(())
}

pub(crate) fn return_pipes(paths: &[&str]) {
    LENT.lock().unwrap_or_else(PoisonError::into_inner).retain(|path, _| !paths.contains(&&**path));
}

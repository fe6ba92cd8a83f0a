//! How Go, in which envd is written, words and spells things.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

const SIGNALS: &str = "hangup,interrupt,quit,illegal instruction,trace/breakpoint trap,aborted,\
    bus error,floating point exception,killed,user defined signal 1,segmentation fault,\
    user defined signal 2,broken pipe,alarm clock,terminated,stack fault,child exited,continued,\
    stopped (signal),stopped,stopped (tty input),stopped (tty output),urgent I/O condition,\
    CPU time limit exceeded,file size limit exceeded,virtual timer expired,\
    profiling timer expired,window changed,I/O possible,power failure,bad system call";

/// Such as `no such file or directory`.
pub(super) fn error_text(error: &io::Error) -> String {
    let text = error.to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().into()
}

/// Such as `exit status 1` or `signal: killed`.
pub(super) fn status_text(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("exit status {}", status.code().unwrap_or_default());
    };
    let core = if status.core_dumped() { " (core dumped)" } else { "" };
    match (1..).zip(SIGNALS.split(',')).find(|&(number, _)| number == signal) {
        Some((_, name)) => format!("signal: {name}{core}"),
        None => format!("signal: signal {signal}{core}"),
    }
}

/// Such as `-rw-r--r--`, `Lrwxrwxrwx` or `dtrwxrwxrwx`.
pub(super) fn mode_text(mode: u32) -> String {
    let kind = mode >> 12;
    let marks = [
        ('d', kind == 0o04),
        ('L', kind == 0o12),
        ('D', kind == 0o02 || kind == 0o06),
        ('p', kind == 0o01),
        ('S', kind == 0o14),
        ('u', mode & 0o4000 != 0),
        ('g', mode & 0o2000 != 0),
        ('c', kind == 0o02),
        ('t', mode & 0o1000 != 0),
    ];
    let mut text: String = marks.iter().filter(|(_, set)| *set).map(|(mark, _)| mark).collect();
    if text.is_empty() {
        text.push('-');
    }
    let rights = "rwxrwxrwx".chars().enumerate();
    text.extend(
        rights.map(|(place, right)| if mode & (0o400 >> place) == 0 { '-' } else { right }),
    );
    text
}

/// Joins to an absolute path, and resolves `.` and `..` without looking at the disk.
pub(super) fn join(base: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').find(|name| !name.is_empty()).unwrap_or("/")
}

pub(super) fn parent(path: &str) -> String {
    join(path.rsplit_once('/').map_or("", |(parent, _)| parent), "")
}

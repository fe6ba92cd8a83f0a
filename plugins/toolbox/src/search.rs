//! Finding files by name and by content, with the sandbox's own `git`, `find` and `grep`.

use std::{
    io::{self, BufRead, BufReader, Read},
    time::Duration,
};

use model_tools::{ResultSize, json_size, shorten};
use sandplug_guest::{Command, Failure, FailureKind, Output, Process, Result, Sandbox, json, tool};

use serde::Serialize;

use crate::{
    text::split_unfinished,
    workspace::{self, Key},
};

const SCRIPT: &str = include_str!("search.sh");
const MAX_RESULTS: usize = 1000;
const MAX_PATH_BYTES: u64 = 4096;
const MAX_LINE_BYTES: u64 = 500;
const MAX_WARNING_BYTES: usize = 1000;
const TIME_LIMIT: Duration = Duration::from_mins(1);

#[json]
pub(crate) struct Paths {
    /// Sorted, and ready to pass to the other tools.
    paths: Vec<String>,
    #[serde(flatten)]
    coverage: Coverage,
}

/// Finds files by path. Skips what git ignores.
#[tool(read_only, open_world = false, needs(Processes, FilesRead))]
pub(crate) fn glob(
    /// Such as `src/**/*.{ts,tsx}`.
    pattern: String,
    /// The folder to start in.
    #[schemars(length(min = 1))]
    path: Option<String>,
    /// Default: false.
    include_ignored: Option<bool>,
    workspace: Option<Key>,
) -> Result<Paths> {
    // The folders before the first wildcard need no searching.
    let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    let (folders, rest) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
    if rest.is_empty() {
        let message = "the pattern names no files; for all that are in a folder, end it with `*`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    // With a slash in front of both sides, a leading `!` is no negation.
    let mut wanted = readings(&format!("/{rest}"));
    let errors: Vec<_> = wanted.iter().filter_map(|it| fast_glob::validate(it).err()).collect();
    if let Some(error) = errors.first().filter(|_| errors.len() == wanted.len()) {
        return Err(Failure::invalid("glob.pattern", format!("bad pattern: {error}")).into());
    }
    wanted.retain(|it| fast_glob::validate(it).is_ok());

    workspace::read(workspace, |sandbox| {
        let base = operand(sandbox, path.as_deref())?;
        let root = if folders.starts_with('/') || folders.starts_with("~/") {
            anchored(folders)
        } else {
            format!("{}/{folders}", base.trim_end_matches('/'))
        };
        let root = root.trim_end_matches('/');
        let depth = (!rest.contains("**")).then(|| rest.matches('/').count() + 1);
        let mut list = script(sandbox, "list", &format!("{root}/"), include_ignored);
        list.args(depth.map(|depth| depth.to_string()));

        let (mut paths, coverage) = search(&mut list, |output| {
            while let Some(found) = field(output, 0, MAX_PATH_BYTES)? {
                let inside = found.strip_prefix(root).unwrap_or_default();
                if wanted.iter().any(|wanted| fast_glob::glob_match(wanted, inside)) {
                    return Ok(Some(plain(&found)));
                }
            }
            Ok(None)
        })?;
        paths.sort();
        Ok(Paths { paths, coverage })
    })
}

/// A pattern as it stands, and with its brackets as part of a name, as in `app/[id]/page.tsx`.
fn readings(pattern: &str) -> Vec<String> {
    let mut readings = vec![pattern.into(), pattern.replace('[', r"\[").replace(']', r"\]")];
    readings.dedup();
    readings
}

/// Calls a function of the script.
fn script(sandbox: &Sandbox, function: &str, root: &str, include_ignored: Option<bool>) -> Command {
    let mut bash = sandbox.command("bash");
    let which = if include_ignored.unwrap_or_default() { "all" } else { "unignored" };
    bash.args(["-c", SCRIPT, "bash", function, which, root]);
    bash
}

#[json]
pub(crate) struct Matches {
    /// Sorted by path and line.
    matches: Vec<Match>,
    #[serde(flatten)]
    coverage: Coverage,
}

#[json]
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    path: String,
    /// Counted from 1.
    line: u64,
    /// The line. One over 500 bytes is cut, and ends with `…`.
    text: String,
}

/// Finds the lines of text files that match a pattern. Skips what git ignores.
#[tool(read_only, open_world = false, needs(Processes, FilesRead))]
pub(crate) fn grep(
    /// A Perl-style regular expression.
    pattern: String,
    /// A file or folder.
    #[schemars(length(min = 1))]
    path: Option<String>,
    /// File names, such as `["*.ts"]`.
    include: Option<Vec<String>>,
    /// Default: false.
    ignore_case: Option<bool>,
    /// Default: false.
    include_ignored: Option<bool>,
    workspace: Option<Key>,
) -> Result<Matches> {
    let mut include = include.unwrap_or_default();
    include.retain(|name| !name.is_empty());
    if include.iter().any(|name| name.contains(['/', '{'])) {
        let message = "`include` matches names alone, with no `/` or braces; \
                       list each pattern, and give the folder as `path`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    if pattern.contains('\n') {
        let message = "the pattern cannot span lines; search for one of them";
        return Err(Failure::invalid("tool.input", message).into());
    }

    workspace::read(workspace, |sandbox| {
        let mut options = vec!["--perl-regexp".into(), "--regexp".into(), tolerant(&pattern)];
        options.extend(ignore_case.unwrap_or_default().then(|| "--ignore-case".into()));
        // Once files are being read, a bad pattern looks like any unreadable file.
        check_pattern(sandbox.command("grep").args(&options))?;

        let root = operand(sandbox, path.as_deref())?;
        let mut grep = script(sandbox, "search", &root, include_ignored);
        let names = include.iter().flat_map(|name| readings(name));
        grep.args(options).args(names.map(|name| format!("--include={name}")));
        let (mut matches, coverage) = search(&mut grep, next_match)?;
        matches.sort();
        Ok(Matches { matches, coverage })
    })
}

/// Lets `$` match before the CR of a CRLF, and a leading `^` after a byte order mark.
fn tolerant(pattern: &str) -> String {
    match pattern.strip_prefix('^') {
        Some(rest) => format!("(*ANYCRLF)(?m)^(?:\u{feff})?{rest}"),
        None => format!("(*ANYCRLF)(?m){pattern}"),
    }
}

fn check_pattern(grep: &mut Command) -> Result<(), Failure> {
    let output = grep.env("LC_ALL", "C.UTF-8").arg("/dev/null").output()?;
    check_program(&output)?;
    if output.status.code != Some(2) {
        return Ok(());
    }
    let reason = output.stderr_text();
    let message = format!("bad pattern ({}); put `\\` before a literal symbol", reason.trim());
    Err(Failure::invalid("grep.pattern", message))
}

/// Alpine's `find` and `grep` lack our options, and answer with their usage.
fn check_program(output: &Output) -> Result<(), Failure> {
    let is_busybox = output.stderr_text().lines().any(|line| line.starts_with("BusyBox v"));
    if is_busybox || output.status.code == Some(127) {
        let message =
            "the sandbox needs GNU find and grep for this; install `findutils`, `grep` and `bash`";
        return Err(Failure::new(FailureKind::Unsupported, "search.no-program", message));
    }
    Ok(())
}

fn next_match(output: &mut Stdout) -> Result<Option<Match>> {
    let (Some(path), Some(line), Some(text)) = (
        field(output, 0, MAX_PATH_BYTES)?,
        field(output, b':', 20)?,
        field(output, b'\n', MAX_LINE_BYTES)?,
    ) else {
        return Ok(None);
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\r').into();
    Ok(Some(Match { path: plain(&path), line: line.parse()?, text }))
}

#[json]
struct Coverage {
    /// Whether the search stopped early, for too many results or after a minute. Narrow it.
    truncated: bool,
    /// What could not be searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

type Stdout = BufReader<Process>;

/// Runs a command, and takes results from its output until there are no more or too many.
fn search<T: Serialize>(
    command: &mut Command,
    mut next: impl FnMut(&mut Stdout) -> Result<Option<T>>,
) -> Result<(Vec<T>, Coverage)> {
    let size = ResultSize::as_set()?;
    let warning_room = MAX_WARNING_BYTES.min(size.bytes() / 4);
    let mut room = size.room_beside(&()).saturating_sub(warning_room);
    let process = command.env("LC_ALL", "C.UTF-8").timeout(TIME_LIMIT).spawn()?;
    let (mut stdout, mut results) = (BufReader::with_capacity(1 << 16, process), Vec::new());
    let has_more = loop {
        match next(&mut stdout) {
            Ok(Some(result)) if results.len() < MAX_RESULTS && json_size(&result) < room => {
                room -= json_size(&result) + 1;
                results.push(result);
            }
            end => break end.map(|result| result.is_some()),
        }
    };

    let mut process = stdout.into_inner();
    if process.try_wait()?.is_none() {
        process.kill()?;
    }
    let (has_more, output) = (has_more?, process.wait_with_output()?);
    check_program(&output)?;
    let warning =
        Some(shorten(output.stderr_text().trim(), warning_room)).filter(|it| !it.is_empty());
    Ok((results, Coverage { truncated: has_more || output.status.code.is_none(), warning }))
}

/// The text before the next `end`, cut at `max_bytes`. None if the output stops first.
fn field(output: &mut Stdout, end: u8, max_bytes: u64) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    let length = output.take(max_bytes + 1).read_until(end, &mut bytes)? as u64;
    if bytes.pop() == Some(end) {
        return Ok(Some(String::from_utf8_lossy(&bytes).into_owned()));
    }
    if length <= max_bytes {
        return Ok(None);
    }
    output.skip_until(end)?;
    Ok(Some(String::from_utf8_lossy(split_unfinished(&bytes).0).into_owned() + "…"))
}

/// A path as an argument, once it is known to exist and to be within the policy.
fn operand(sandbox: &Sandbox, path: Option<&str>) -> Result<String, Failure> {
    let path = path.unwrap_or(".");
    sandbox.files().stat(path)?;
    Ok(anchored(path))
}

/// Starts a path with `/` or `./`, so that no program takes it for an option.
fn anchored(path: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
        _ if path.starts_with('/') => path.into(),
        _ => format!("./{path}"),
    }
}

/// Takes out the `./` parts.
fn plain(path: &str) -> String {
    path.split('/').filter(|&part| part != ".").collect::<Vec<_>>().join("/")
}

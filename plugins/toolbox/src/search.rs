//! Finding files by name and by content, with the sandbox's own `find` and `grep`.

use std::{
    io::{self, BufRead, BufReader, Read},
    time::Duration,
};

use sandplug_guest::{Command, Failure, FailureKind, Output, Process, Result, Sandbox, json, tool};

use crate::{
    text::split_unfinished,
    workspace::{self, Key},
};

const MAX_RESULTS: usize = 1000;
const MAX_PATH_BYTES: u64 = 4096;
const MAX_LINE_BYTES: u64 = 500;
const MAX_WARNING_CHARS: usize = 1000;
const TIME_LIMIT: Duration = Duration::from_mins(1);

#[json]
pub(crate) struct Paths {
    /// Sorted, and ready to pass to the other tools.
    paths: Vec<String>,
    #[serde(flatten)]
    coverage: Coverage,
}

/// Finds files in the sandbox whose paths match a pattern. Skips `.git` folders.
///
/// Returns at most 1,000.
#[tool]
pub(crate) fn glob(
    /// Such as `*.md` or `src/**/*.{ts,tsx}`. `*` and `?` stay within a name; `**` is any depth.
    pattern: String,
    /// The folder that the pattern is relative to. Default: `/home/user`.
    path: Option<String>,
    workspace: Option<Key>,
) -> Result<Paths> {
    // The folders before the first wildcard need no searching.
    let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    let (folders, rest) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
    if rest.is_empty() {
        let message = "the pattern names no files; for all that are in a folder, end it with `*`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    fast_glob::validate(&pattern)
        .map_err(|error| Failure::invalid("glob.pattern", format!("bad pattern: {error}")))?;
    // With a slash in front of both sides, a leading `!` is no negation.
    let wanted = format!("/{rest}");

    workspace::with(workspace, |sandbox| {
        let base = operand(sandbox, path.as_deref())?;
        let root = if folders.starts_with('/') || folders.starts_with("~/") {
            anchored(folders)
        } else {
            format!("{}/{folders}", base.trim_end_matches('/'))
        };
        let mut find = sandbox.command("find");
        find.args([&root, "-mindepth", "1"]);
        if !rest.contains("**") {
            find.args(["-maxdepth", &wanted.matches('/').count().to_string()]);
        }
        find.args(["-name", ".git", "-prune", "-o", "!", "-type", "d", "-printf", "/%P\\0"]);

        let (mut paths, coverage) = search(&mut find, |output| {
            while let Some(found) = field(output, 0, MAX_PATH_BYTES)? {
                if fast_glob::glob_match(&wanted, &found) {
                    return Ok(Some(plain(&format!("{}{found}", root.trim_end_matches('/')))));
                }
            }
            Ok(None)
        })?;
        paths.sort();
        Ok(Paths { paths, coverage })
    })
}

#[json]
pub(crate) struct Matches {
    /// Sorted by path and line.
    matches: Vec<Match>,
    #[serde(flatten)]
    coverage: Coverage,
}

#[json]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    path: String,
    /// Counted from 1.
    line: u64,
    /// The line. One over 500 bytes is cut, and ends with `…`.
    text: String,
}

/// Finds the lines that match a regular expression, in the sandbox's text files.
///
/// Skips binary files and `.git` folders. Returns at most 1,000 lines.
#[tool]
pub(crate) fn grep(
    /// A Perl-style regular expression, matched against one line at a time.
    pattern: String,
    /// The file or folder to search. Default: `/home/user`.
    path: Option<String>,
    /// Searches only files whose names match one of these, such as `["*.ts", "*.tsx"]`.
    include: Option<Vec<String>>,
    /// Default: false.
    ignore_case: Option<bool>,
    workspace: Option<Key>,
) -> Result<Matches> {
    let include = include.unwrap_or_default();
    if include.iter().any(|name| name.contains(['/', '{'])) {
        let message = "`include` matches names alone, with no `/` or braces; \
                       list each pattern, and give the folder as `path`";
        return Err(Failure::invalid("tool.input", message).into());
    }
    if pattern.contains('\n') {
        let message = "the pattern cannot span lines; search for one of them";
        return Err(Failure::invalid("tool.input", message).into());
    }

    workspace::with(workspace, |sandbox| {
        let mut grep = sandbox.command("grep");
        grep.args(["--recursive", "--with-filename", "--null", "--line-number"])
            .args(["--binary-files=without-match", "--devices=skip", "--exclude-dir=.git"])
            .args(include.iter().map(|name| format!("--include={name}")))
            .args(ignore_case.unwrap_or_default().then_some("--ignore-case"))
            .args(["--perl-regexp", "--regexp", &tolerant(&pattern)]);
        // Once files are being read, a bad pattern looks like any unreadable file.
        check_pattern(&grep)?;

        grep.arg(operand(sandbox, path.as_deref())?);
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

fn check_pattern(grep: &Command) -> Result<(), Failure> {
    let output = grep.clone().env("LC_ALL", "C.UTF-8").arg("/dev/null").output()?;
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
            "the sandbox needs GNU find and grep for this; install `findutils` and `grep`";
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
    /// Whether the search stopped early, at 1,000 results or after a minute. Narrow it.
    truncated: bool,
    /// What could not be searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

type Stdout = BufReader<Process>;

/// Runs a command, and takes results from its output until there are no more or too many.
fn search<T>(
    command: &mut Command,
    mut next: impl FnMut(&mut Stdout) -> Result<Option<T>>,
) -> Result<(Vec<T>, Coverage)> {
    let process = command.env("LC_ALL", "C.UTF-8").timeout(TIME_LIMIT).spawn()?;
    let mut stdout = BufReader::with_capacity(1 << 16, process);
    let results = std::iter::from_fn(|| next(&mut stdout).transpose()).take(MAX_RESULTS + 1);
    let results: Result<Vec<_>> = results.collect();

    let mut process = stdout.into_inner();
    if process.try_wait()?.is_none() {
        process.kill()?;
    }
    let mut results = results?;
    let output = process.wait_with_output()?;
    let warning: String = output.stderr_text().trim().chars().take(MAX_WARNING_CHARS).collect();
    check_program(&output)?;
    let truncated = results.len() > MAX_RESULTS || output.status.code.is_none();
    results.truncate(MAX_RESULTS);
    Ok((results, Coverage { truncated, warning: Some(warning).filter(|text| !text.is_empty()) }))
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

//! Finding files. The sandbox's own programs pick the candidates, so only those cross the network.

use sandplug_sandbox::{
    Files, MAX_ENTRIES, Output, Result, SandboxPath, TextMatch, check_pattern, find_in_file,
    name_filter,
};

use crate::file_failures::{from_stderr, too_many};

/// Variables by which a sandbox could have a program load other code, or write a file.
///
/// A client blanks them for its own programs, which also run for a plugin that may run none.
pub const LOADER_VARIABLES: [&str; 6] =
    ["GCONV_PATH", "LD_AUDIT", "LD_DEBUG", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_PROFILE"];

/// Files, in a sandbox whose programs can be run on them.
pub trait Programs: Files {
    /// Runs one. A failure is about `path`.
    fn program(
        &self,
        path: &SandboxPath,
        argv: &[&str],
    ) -> impl Future<Output = Result<Output>> + Send;
}

/// [`Files::find_text`], by `grep`.
pub async fn find_text(
    files: &impl Programs,
    folder: &SandboxPath,
    text: &str,
    max_matches: usize,
) -> Result<Vec<TextMatch>> {
    check_pattern(text)?;
    let mut matches = Vec::new();
    for path in candidates(files, folder, &["grep", "-rlsFZ", "-e", text, folder.as_str()]).await? {
        if matches.len() >= max_matches {
            break;
        }
        find_in_file(files, &path, text, max_matches, &mut matches).await?;
    }
    Ok(matches)
}

/// [`Files::find_names`], by `find`.
pub async fn find_names(
    files: &impl Programs,
    folder: &SandboxPath,
    pattern: &str,
) -> Result<Vec<SandboxPath>> {
    check_pattern(pattern)?;
    // To `find`, a `?` is one byte, and brackets and backslashes are special.
    let wider = pattern.replace(['?', '[', '\\'], "*");
    let find = ["find", &format!("{folder}/"), "-mindepth", "1", "-name", &wider, "-print0"];
    let mut paths = candidates(files, folder, &find).await?;
    paths.retain(name_filter(pattern));
    if paths.len() > MAX_ENTRIES { Err(too_many(folder)) } else { Ok(paths) }
}

/// The sorted paths under `folder` that a program prints. What it cannot read is skipped.
async fn candidates(
    files: &impl Programs,
    folder: &SandboxPath,
    argv: &[&str],
) -> Result<Vec<SandboxPath>> {
    // The slash follows a link to the folder, and refuses a file.
    let looked = files.program(folder, &["ls", "-d", &format!("{folder}/")]).await?;
    if !looked.status.success() {
        return Err(from_stderr(folder, &looked.stderr));
    }
    let output = files.program(folder, argv).await?;
    if output.dropped_bytes > 0 || output.interrupted || output.status.code.is_none() {
        return Err(too_many(folder));
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let paths = printed.split_terminator('\0').flat_map(SandboxPath::parse);
    let mut paths: Vec<_> = paths.filter(|path| path.relative_to(folder).is_some()).collect();
    paths.sort_unstable();
    Ok(paths)
}

//! Keeping a caller's text from meaning anything else to git.

use crate::{Failure, Result};

/// A branch or a remote. Refusing is the only way: `git pull` passes names on without a `--`.
pub(super) fn name(text: &str) -> Result<&str> {
    let is_special = |c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c);
    let is_unfit = matches!(text, "" | "@" | "HEAD")
        || text.starts_with(['-', '+', '.', '/'])
        || text.contains(is_special)
        || text.contains("..")
        || text.contains("@{");
    if is_unfit {
        let message = format!("`{text:.100}` cannot be the name of a branch or a remote");
        return Err(Failure::invalid("git.name", message));
    }
    Ok(text)
}

/// A commit or a range, such as `HEAD~2` or `main..topic`.
pub(super) fn revision(text: &str) -> Result<&str> {
    if text.is_empty() || text.starts_with('-') {
        return Err(Failure::invalid(
            "git.revision",
            format!("`{text:.100}` is not a valid git revision"),
        ));
    }
    Ok(text)
}

/// Matches that file or folder alone, as a status names it or by its absolute path.
pub(super) fn pathspec(path: &str) -> Result<String> {
    Ok(match path.trim_start_matches("./") {
        _ if path.is_empty() => {
            let message = "the path is empty; write `.` for the whole repository";
            return Err(Failure::invalid("path.invalid", message));
        }
        _ if path.starts_with('/') => format!(":(literal){path}"),
        "" | "." => ":/".into(),
        relative => format!(":(top,literal){relative}"),
    })
}

/// Refuses a URL with a credential in it, which git would store and show.
pub fn check_url(url: &str) -> Result<()> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    let is_web = scheme.to_ascii_lowercase().starts_with("http");
    // A password may hold a slash, which then ends the authority early.
    let has_odd_port = authority.rsplit_once(':').is_some_and(|(_, port)| {
        !authority.contains('@') && !port.ends_with(']') && port.parse::<u16>().is_err()
    });
    let has_credential = match authority.rsplit_once('@') {
        Some((user, _)) => is_web || user.contains(':'),
        None => has_odd_port && rest.contains('@'),
    };
    if has_credential {
        let message = "a URL cannot hold a user or a password; give them as a credential";
        return Err(Failure::invalid("git.url", message));
    }
    if url.is_empty() {
        return Err(Failure::invalid("git.url", "the URL is empty"));
    }
    Ok(())
}

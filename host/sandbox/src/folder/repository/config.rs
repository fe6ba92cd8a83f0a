//! A repository's settings, and the part of them that holds no credential.

use std::{
    fmt::Write,
    io::{self, Read},
    str::Chars,
};

use super::{MAX_TEXT_BYTES, as_text, read_up_to};

/// What says how to read the repository, by section. Any other key could hold a login.
const PUBLIC_KEYS: [(&str, &str); 7] = [
    (
        "core",
        "autocrlf bare eol filemode ignorecase precomposeunicode repositoryformatversion \
         sparsecheckout sparsecheckoutcone symlinks worktree",
    ),
    ("extensions", "objectformat partialclone refstorage"),
    ("index", "sparse"),
    ("remote", "fetch partialclonefilter promisor url"),
    ("branch", "merge remote"),
    ("submodule", "active url"),
    ("user", "email name"),
];

/// Each setting holds a copy of its header.
const MAX_HEADER_BYTES: usize = 512;

pub(super) struct Config(Vec<Setting>);

struct Setting {
    /// All between the brackets.
    header: String,
    /// This and the key are in lower case.
    section: String,
    key: String,
    value: String,
}

impl Config {
    /// Skips what it does not understand.
    pub(super) fn parse(text: &str) -> Self {
        let (mut settings, mut header, mut rest) = (Vec::new(), "", text.trim_start());
        while !rest.is_empty() {
            if let Some((name, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
                header = if name.len() <= MAX_HEADER_BYTES { name } else { "" };
                rest = after.trim_start();
                continue;
            }
            let mut characters = rest.chars();
            let line = take_line(&mut characters);
            rest = characters.as_str().trim_start();
            let (key, value) = line.split_once('=').unwrap_or((&line, "true"));
            settings.push(Setting {
                header: header.into(),
                section: header.split([' ', '.']).next().unwrap_or_default().to_lowercase(),
                key: key.trim().to_lowercase(),
                value: value.trim().into(),
            });
        }
        Self(settings)
    }

    pub(super) fn get(&self, section: &str, key: &str) -> Option<&str> {
        Some(&self.0.iter().rfind(|it| it.section == section && it.key == key)?.value)
    }
}

/// A line with its continuations, and without quotes or a comment.
fn take_line(characters: &mut Chars) -> String {
    let (mut line, mut is_quoted) = (String::new(), false);
    while let Some(character) = characters.next().filter(|&it| it != '\n') {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => {
                characters.find(|&it| it == '\n');
                break;
            }
            '\\' => line.extend(characters.find(|&it| it != '\r').filter(|&it| it != '\n')),
            _ => line.push(character),
        }
    }
    line
}

/// The text of a repository's `config`, as a sandbox may see it.
///
/// If `is_moved`, it is for the `.git` folder of some other working tree.
pub(in super::super) fn public_config(file: impl Read, is_moved: bool) -> io::Result<String> {
    let config = Config::parse(&as_text(&read_up_to(file, MAX_TEXT_BYTES)?));
    let (mut text, mut last_header) = (String::new(), "");
    for Setting { header, section, key, value } in &config.0 {
        let is_public =
            |(name, keys): &(&str, &str)| name == section && keys.split(' ').any(|it| it == key);
        // A remote can be named by its URL, and a helper's address is a command.
        if !PUBLIC_KEYS.iter().any(is_public) || header.contains("://") || value.contains("::") {
            continue;
        }
        if is_moved && section == "core" && ["bare", "worktree"].contains(&key.as_str()) {
            continue;
        }
        if header != last_header {
            let _ = writeln!(text, "[{header}]");
            last_header = header;
        }
        let value = without_login(value).replace('\\', r"\\").replace('"', r#"\""#);
        let _ = writeln!(text, "\t{key} = \"{value}\"");
    }
    Ok(text)
}

/// A URL without its user, password and query. Any other text stays as it is.
fn without_login(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let address = rest.split('?').next().filter(|it| it.contains('@') || !rest.contains('@'));
    format!("{scheme}://{}", address.and_then(|it| it.rsplit('@').next()).unwrap_or_default())
}

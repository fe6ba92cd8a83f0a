//! A real `git http-backend` on loopback, behind a password.

use std::{
    collections::BTreeSet,
    io::{self, Seek, Write},
    net::SocketAddr,
    path::Path,
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempDir;

use crate::web::{Reply, Visit, Web};

/// Serves one repository, whose branch `main` starts with one commit of the file `f`.
pub struct GitServer {
    web: Web,
    root: TempDir,
}

impl GitServer {
    /// Who may clone and push.
    pub const USER: &str = "bot";
    /// Made up, of what a URL would mangle.
    pub const PASSWORD: &str = "k/9#z@";

    /// Starts to serve. It needs git on this machine.
    pub fn start() -> io::Result<Self> {
        let root = TempDir::new()?;
        let folder = root.path().to_owned();
        let web = Web::start(move |visit| {
            if login(visit) != Some(format!("{}:{}", Self::USER, Self::PASSWORD)) {
                return Reply::new(401, "").header("www-authenticate", "Basic realm=\"git\"");
            }
            backend(&folder, visit).unwrap_or_else(|error| Reply::new(500, error.to_string()))
        })?;
        let server = Self { web, root };
        server.sh("git init -q --bare -b main ../project.git && git init -q -b main .")?;
        server.sh("git remote add origin ../project.git")?;
        server
            .sh("echo one > f && git add f && git commit -qm first && git push -qu origin main")?;
        Ok(server)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.web.address()
    }

    /// The repository's URL.
    pub fn url(&self) -> String {
        format!("{}/project.git", self.web.url())
    }

    /// Each `user:password` that it was offered.
    pub fn logins(&self) -> BTreeSet<String> {
        self.web.visits().iter().filter_map(login).collect()
    }

    /// Runs a script in someone else's clone, and returns its output.
    pub fn sh(&self, script: &str) -> io::Result<String> {
        let clone = self.root.path().join("clone");
        std::fs::create_dir_all(&clone)?;
        let mut sh = isolated("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            sh.env(format!("GIT_{role}_NAME"), "Other");
            sh.env(format!("GIT_{role}_EMAIL"), "other@example.invalid");
        }
        let output = sh.args(["-c", script]).current_dir(clone).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// With none of this machine's settings for git.
fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

fn login(visit: &Visit) -> Option<String> {
    let encoded = visit.headers.get("authorization")?.strip_prefix("Basic ")?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// The CGI protocol.
fn backend(root: &Path, visit: &Visit) -> io::Result<Reply> {
    let (path, query) = visit.target.split_once('?').unwrap_or((&visit.target, ""));
    let header = |name: &str| visit.headers.get(name).map_or("", String::as_str);
    let mut body = tempfile::tempfile()?;
    body.write_all(&visit.body).and_then(|()| body.rewind())?;
    let mut git = isolated("git");
    git.arg("http-backend").env("GIT_PROJECT_ROOT", root).stdin(body).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", GitServer::USER),
        ("REQUEST_METHOD", &visit.method),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut head = git.output()?.stdout;
    let end = head.windows(4).position(|it| it == b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
    let body = head.split_off(end + 4);
    let head = String::from_utf8_lossy(&head);
    let status = head.lines().find_map(|it| it.strip_prefix("Status: ")?.get(..3)?.parse().ok());
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    Ok(headers
        .fold(Reply::new(status.unwrap_or(200), body), |it, (name, value)| it.header(name, value)))
}

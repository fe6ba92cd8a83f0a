//! The machine's own PostgreSQL, on loopback, with a database of the test's own.

use std::{
    fs::{self, Permissions},
    io::{self, BufRead, BufReader},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::{PermissionsExt, chown},
    process::{Child, Command, Stdio},
    thread,
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::Certificate;

const PROGRAMS: &str = "PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH";
const NOBODY: u32 = 65534;

/// A server that takes a password, with or without TLS. It ends when this is dropped, or with
/// the thread that has started it.
pub struct Postgres {
    folder: TempDir,
    port: u16,
    certificate: Certificate,
    server: Option<Child>,
}

impl Postgres {
    /// A script that succeeds on a machine that has the programs.
    pub const PROBE: &str = "ls /usr/lib/postgresql/*/bin/postgres && command -v setpriv";
    /// Of the user `me`. A URL has it escaped.
    pub const PASSWORD: &str = "hunter2@made-up";

    /// Returns once it takes connections.
    pub fn start() -> io::Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let (folder, certificate) = (TempDir::new()?, Certificate::new()?);
        let key = certificate.signed.signing_key.serialize_pem();
        for (name, text) in
            [("password", Self::PASSWORD), ("crt", &certificate.pem()), ("key", &key)]
        {
            let path = folder.path().join(name);
            fs::write(&path, text)?;
            fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            chown(path, other_user(), None)?;
        }
        chown(&folder, other_user(), None)?;
        let mut postgres = Self { folder, port, certificate, server: None };
        postgres.run("initdb --no-sync -U me --pwfile password -A scram-sha-256 data")?;
        postgres.start_again().and(Ok(postgres))
    }

    /// With the password.
    pub fn url(&self) -> String {
        let password = Self::PASSWORD.replace('@', "%40");
        format!("postgres://me:{password}@127.0.0.1:{}/postgres", self.port)
    }

    /// What it serves TLS with.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// Runs SQL, and returns the rows.
    pub fn query(&self, sql: &str) -> io::Result<String> {
        let sql = shlex::try_quote(sql).map_err(io::Error::other)?;
        self.run(&format!("psql -XAtc {sql} {}", self.url()))
    }

    /// Ends it as a crash would, in the middle of whatever it does.
    pub fn crash(&mut self) -> io::Result<()> {
        let Some(mut server) = self.server.take() else { return Ok(()) };
        kill_process(Pid::from_child(&server), Signal::QUIT)?;
        server.wait().map(drop)
    }

    /// Starts it after a [`crash`](Self::crash), and returns once it takes connections.
    pub fn start_again(&mut self) -> io::Result<()> {
        let script = format!(
            "exec postgres -D data -h 127.0.0.1 -p {} -k '' -c lc_messages=C \
             -c ssl=on -c ssl_cert_file=../crt -c ssl_key_file=../key",
            self.port
        );
        let server = self.command(&script).stdin(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let log = self.server.insert(server).stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (mut lines, mut seen) = (BufReader::new(log).lines(), String::new());
        while !seen.contains("ready to accept connections") {
            seen += &lines.next().ok_or_else(|| io::Error::other(seen.clone()))??;
        }
        thread::spawn(|| lines.for_each(drop));
        Ok(())
    }

    fn run(&self, script: &str) -> io::Result<String> {
        let output = self.command(script).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("setpriv");
        if let Some(id) = other_user() {
            command.args([format!("--reuid={id}"), format!("--regid={id}")]).arg("--clear-groups");
        }
        command.args(["--pdeathsig=QUIT", "sh", "-c", &format!("{PROGRAMS}; {script}")]);
        command.current_dir(&self.folder);
        command
    }
}

/// PostgreSQL refuses to run as root.
fn other_user() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.crash();
    }
}

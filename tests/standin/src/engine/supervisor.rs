//! The process that runs `engine.sh`, and the way into its network.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    os::{fd::AsFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Mutex,
    thread,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::Kind;

pub(super) struct Supervisor {
    folder: PathBuf,
    process: Mutex<Child>,
}

impl Supervisor {
    /// Returns once the namespaces are there. The engine is not yet started.
    pub(super) fn spawn(kind: Kind) -> io::Result<Self> {
        // Not under TMPDIR, since a socket's path must be short. The script removes it.
        let folder = tempfile::Builder::new().prefix("test-engine-").tempdir_in("/tmp")?.keep();
        let script = folder.join("engine.sh");
        fs::write(&script, include_str!("engine.sh"))?;
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "--cgroup", "bash"]).arg(script).arg(kind.name());
        command.arg(&folder).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // In a group of its own, it is still there to clean up after Ctrl-C.
        command.stderr(File::create(folder.join("log"))?).process_group(0);
        let log = File::open(folder.join("log"))?;
        let mut process = command.spawn()?;
        await_answer(&mut process, log)?;
        Ok(Self { folder, process: Mutex::new(process) })
    }

    pub(super) fn host(&self) -> String {
        format!("unix://{}/engine.sock", self.folder.display())
    }

    pub(super) fn order(&self, order: &str) -> io::Result<()> {
        let (mut process, log) =
            (self.process.lock().unwrap(), File::open(self.folder.join("log"))?);
        writeln!(process.stdin.as_mut().unwrap(), "{order}")?;
        await_answer(&mut process, log)
    }

    /// Makes a loopback address of the engine's network lead to the same address of ours.
    pub(super) fn forward(&self, address: SocketAddr) -> io::Result<()> {
        let network = File::open(format!("/proc/{}/ns/net", self.process.lock().unwrap().id()))?;
        // Only this thread moves, and the socket stays in the network where it was made.
        let binding = thread::spawn(move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
            TcpListener::bind(address)
        });
        let listener = binding.join().unwrap()?;
        thread::spawn(move || {
            for inside in listener.incoming().map_while(Result::ok) {
                let Ok(outside) = TcpStream::connect(address) else { return };
                pass_on(inside.try_clone().unwrap(), outside.try_clone().unwrap());
                pass_on(outside, inside);
            }
        });
        Ok(())
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}

/// `log` is already open, since a script that fails removes it.
fn await_answer(process: &mut Child, log: File) -> io::Result<()> {
    let mut answer = String::new();
    BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut answer)?;
    if answer == "ok\n" {
        return Ok(());
    }
    Err(io::Error::other(format!("the test's engine has failed:\n{}", io::read_to_string(log)?)))
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.process.get_mut().map(Child::wait);
    }
}

//! Calls to the agent in a sandbox. `agent/main.rs` describes the protocol.

use std::{
    fs::{self, Permissions},
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    path::Path,
};

use rustix::{
    io::Errno,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
};
use sandplug_sandbox::{Command, Process, Sandbox, SandboxPath};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::{TcpStream, UnixListener, UnixStream},
};

use super::{Stream, User};

const MAX_REPLY_BYTES: u64 = 256 << 20;

pub(crate) struct Agent {
    listener: NamedTempFile<UnixListener>,
    /// Ends with the agent. The provider's own stream may also end at a pause.
    lifeline: Stream,
    _process: Process,
}

/// How to start a program.
pub(crate) struct Launch<'a> {
    /// `plain`; `session`, to lead one, as a terminal's program does in any case; or `locked`, for
    /// streams that it can't open by name, as if they were another user's.
    pub(crate) manner: &'a str,
    /// `pipe`, `null`, or a terminal's size as `ROWSxCOLS`.
    pub(crate) input: &'a str,
    pub(crate) cwd: &'a str,
    /// As `NAME=value`. Of two with one name, the later counts.
    pub(crate) env: &'a [String],
    pub(crate) argv: &'a [&'a str],
}

pub(crate) struct Reply {
    pub(crate) fields: Vec<String>,
    descriptors: Vec<OwnedFd>,
}

impl Agent {
    pub(super) async fn start(
        sandbox: &dyn Sandbox,
        shared: &Path,
        user: User,
    ) -> io::Result<Self> {
        let listener =
            tempfile::Builder::new().rand_bytes(24).make_in(shared, |at| UnixListener::bind(at))?;
        fs::set_permissions(listener.path(), Permissions::from_mode(0o666))?;
        let argv = [&shared.join("agent"), listener.path()].map(|path| path.display().to_string());
        let command = Command::new(argv).user(user.name()).cwd(SandboxPath::root());
        let process = async { sandbox.processes()?.spawn(&command).await };
        let process = process.await.map_err(io::Error::other)?;
        let lifeline = exchange(listener.as_file(), &["lifeline"], process.wait()).await?;
        Ok(Self {
            listener,
            lifeline: Stream::new(lifeline.into_descriptor()?)?,
            _process: process,
        })
    }

    /// Completes if the agent dies.
    pub(crate) async fn ended(&self) {
        self.lifeline.read(1).await;
    }

    pub(crate) async fn call(&self, request: &[&str]) -> io::Result<Reply> {
        exchange(self.listener.as_file(), request, self.ended()).await
    }

    /// Connects to a server in the sandbox.
    pub(crate) async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let socket = self.call(&["connect", &port.to_string()]).await?.into_descriptor()?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        TcpStream::from_std(socket.into())
    }

    /// Starts a program, and returns its pid and the streams that `agent/processes.rs` describes.
    pub(crate) async fn spawn(&self, launch: Launch<'_>) -> io::Result<(u32, Vec<Stream>)> {
        let Launch { manner, input, cwd, env, argv } = launch;
        let count = env.len().to_string();
        let mut request = vec!["spawn", manner, input, cwd, &count];
        request.extend(env.iter().map(String::as_str).chain(argv.iter().copied()));
        let reply = self.call(&request).await?;
        Ok((reply.value()?, reply.into_streams()?))
    }

    /// Follows links.
    pub(crate) async fn is_folder(&self, path: &str) -> io::Result<bool> {
        self.call(&["is-folder", path]).await?.value()
    }
}

impl Reply {
    /// The first field.
    pub(crate) fn value<T: std::str::FromStr>(&self) -> io::Result<T> {
        let value = self.fields.first().and_then(|field| field.parse().ok());
        value.ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// The only descriptor.
    fn into_descriptor(mut self) -> io::Result<OwnedFd> {
        self.descriptors.pop().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    pub(crate) fn into_streams(self) -> io::Result<Vec<Stream>> {
        self.descriptors.into_iter().map(Stream::new).collect()
    }

    pub(crate) fn into_file(self) -> io::Result<tokio::fs::File> {
        Ok(fs::File::from(self.into_descriptor()?).into())
    }
}

async fn exchange(
    listener: &UnixListener,
    request: &[&str],
    death: impl Future,
) -> io::Result<Reply> {
    if request.iter().any(|field| field.contains('\0')) {
        return Err(Errno::INVAL.into());
    }
    let (mut connection, _) = tokio::select! {
        accepted = listener.accept() => accepted?,
        _ = death => return Err(io::Error::other("the sandbox's agent has ended")),
    };
    connection.write_all(format!("={}\0", request.join("\0")).as_bytes()).await?;
    connection.shutdown().await?;

    let descriptors = connection.async_io(Interest::READABLE, || receive(&connection)).await?;
    let mut text = String::new();
    connection.take(MAX_REPLY_BYTES).read_to_string(&mut text).await?;
    let mut fields = text.split_terminator('\0').map(String::from);
    match fields.next().and_then(|errno| errno.parse().ok()) {
        Some(0) => Ok(Reply { fields: fields.collect(), descriptors }),
        Some(errno) => Err(io::Error::from_raw_os_error(errno)),
        None => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn receive(connection: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(connection, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let rights = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Ok(rights.flatten().collect())
}

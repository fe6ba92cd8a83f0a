//! The host's line to one init.

use std::{
    fs::File,
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, retry_on_intr},
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    process::{Signal, pidfd_send_signal},
};
use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::UnixStream,
    time::timeout,
};

use super::{
    blocking, codec,
    erase::path_of,
    protocol::{Description, Reply, Request, SOCKET},
    record::Record,
    state_failure,
};

/// How long an init may take over something that it should do at once.
pub(super) const PATIENCE: Duration = Duration::from_mins(1);
pub(super) const OTHER_VERSION: &str = "local.version";

pub(super) struct Link {
    id: Arc<str>,
    /// The state folder, whose path may be too long for a socket's address.
    folder: OwnedFd,
    /// Readable once the init, and with it every other process, has ended.
    pub(super) pidfd: OwnedFd,
}

/// One request, and its replies.
pub(super) struct Exchange {
    id: Arc<str>,
    stream: UnixStream,
    descriptor: Option<OwnedFd>,
}

impl Link {
    pub(super) fn new(id: &str, folder: OwnedFd, pidfd: OwnedFd) -> Self {
        Self { id: id.into(), folder, pidfd }
    }

    /// Reaches an init that another process may have started.
    pub(super) async fn discover(id: &str, folder: OwnedFd) -> Result<(Self, Description)> {
        let mut exchange = Exchange::begin(id.into(), &folder, &Request::Describe).await?;
        match exchange.reply().await? {
            Reply::Described { description } => {
                Ok((Self::new(id, folder, exchange.descriptor()?), description))
            }
            other => Err(unexpected(other)),
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) async fn send(&self, request: &Request) -> Result<Exchange> {
        Exchange::begin(Arc::clone(&self.id), &self.folder, request).await
    }

    /// Makes a request whose reply is `Done`.
    pub(super) async fn order(&self, request: &Request) -> Result<Exchange> {
        let mut exchange = self.send(request).await?;
        match exchange.reply().await? {
            Reply::Done => Ok(exchange),
            other => Err(unexpected(other)),
        }
    }

    pub(super) fn record(&self) -> Result<Record> {
        Record::read(path_of(&self.folder).as_ref()).map_err(|error| self.unreadable(&error))
    }

    pub(super) async fn change_record(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Record) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.check_alive()?;
        let link = Arc::clone(self);
        let changing = blocking(move || {
            let folder = PathBuf::from(path_of(&link.folder));
            let turn = File::open(&folder)?;
            turn.lock()?;
            let mut record = Record::read(&folder)?;
            match change(&mut record) {
                Ok(()) => record.write(&folder).map(Ok),
                refused => Ok(refused),
            }
        });
        changing.await.map_err(|error| self.unreadable(&error))?
    }

    fn unreadable(&self, error: &io::Error) -> Failure {
        let is_gone = error.kind() == io::ErrorKind::NotFound;
        if is_gone { Failure::gone(&self.id) } else { state_failure(error) }
    }

    pub(super) fn kill(&self) -> io::Result<()> {
        match pidfd_send_signal(&self.pidfd, Signal::KILL) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Blocks for up to `patience`.
    pub(super) fn ends_within(&self, patience: Duration) -> bool {
        let patience = Timespec::try_from(patience).ok();
        let mut fds = [PollFd::new(&self.pidfd, PollFlags::IN)];
        retry_on_intr(|| poll(&mut fds, patience.as_ref())).is_ok_and(|ready| ready > 0)
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        if self.ends_within(Duration::ZERO) { Err(Failure::gone(&self.id)) } else { Ok(()) }
    }
}

impl Exchange {
    async fn begin(id: Arc<str>, folder: &OwnedFd, request: &Request) -> Result<Self> {
        let sending = async {
            let mut stream = UnixStream::connect(format!("{}/{SOCKET}", path_of(folder))).await?;
            stream.write_all(&codec::encode(request)).await?;
            Ok(stream)
        };
        let stream = promptly(sending).await.map_err(|error| lost(&id, &error))?;
        Ok(Self { id, stream, descriptor: None })
    }

    /// A reply that the init gives without waiting for anything.
    pub(super) async fn reply(&mut self) -> Result<Reply> {
        promptly(self.receive()).await.map_err(|error| lost(&self.id, &error))
    }

    /// A reply that depends on a command, and so may take any time.
    pub(super) async fn event(&mut self) -> Result<Reply> {
        self.receive().await.map_err(|error| lost(&self.id, &error))
    }

    /// The descriptor that came with the last reply.
    pub(super) fn descriptor(self) -> Result<OwnedFd> {
        self.descriptor.ok_or_else(|| lost(&self.id, &Errno::MFILE.into()))
    }

    async fn receive(&mut self) -> io::Result<Reply> {
        let mut header = [0; codec::HEADER_BYTES];
        let reading = || receive_with_descriptor(&self.stream, &mut header);
        let (count, descriptor) = self.stream.async_io(Interest::READABLE, reading).await?;
        self.descriptor = descriptor;
        self.stream.read_exact(header.get_mut(count..).unwrap_or_default()).await?;

        let mut frame = vec![0; codec::frame_size(&header)?];
        let (start, body) = frame.split_at_mut(header.len());
        start.copy_from_slice(&header);
        self.stream.read_exact(body).await?;
        codec::decode(&frame)
    }
}

/// Reads some bytes, and the descriptor that was sent with them.
pub(super) fn receive_with_descriptor(
    socket: impl AsFd,
    buffer: &mut [u8],
) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(buffer)];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| recvmsg(&socket, &mut parts, &mut control, flags))?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((received.bytes, descriptor))
}

async fn promptly<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(PATIENCE, work).await?
}

/// The init hangs up only after its last reply, so a broken connection means that it has ended.
fn lost(id: &str, error: &io::Error) -> Failure {
    use io::ErrorKind as Io;

    let message = format!("cannot reach sandbox {id}: {error}");
    match error.kind() {
        Io::NotFound
        | Io::ConnectionRefused
        | Io::ConnectionReset
        | Io::BrokenPipe
        | Io::UnexpectedEof => Failure::gone(id),
        Io::Unsupported => unexpected(Reply::NotUnderstood),
        Io::TimedOut => Failure::new(FailureKind::Timeout, "local.timeout", message),
        _ => Failure::new(FailureKind::Unavailable, "local.connection", message),
    }
}

/// The failure for a reply that is not the one hoped for.
pub(super) fn unexpected(reply: Reply) -> Failure {
    match reply {
        Reply::NotUnderstood => {
            let message = "another version of Sandplug made this sandbox; create a new one";
            Failure::new(FailureKind::Unsupported, OTHER_VERSION, message)
        }
        Reply::Failed { errno: libc::EAGAIN, .. } => {
            let message = "the sandbox has as many processes as it may; end some of them";
            Failure::new(FailureKind::Limit, "process.too-many", message)
        }
        Reply::Failed { step, errno } => {
            let error = io::Error::from_raw_os_error(errno);
            let message = format!("the sandbox cannot {step:.128}: {error}");
            Failure::new(FailureKind::Failed, "local.init", message)
        }
        _ => Failure::new(FailureKind::Failed, "local.init", "the sandbox's reply makes no sense"),
    }
}

//! The host's line to one sandbox. It holds nothing open, so it lasts from one init to the next.

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use rustix::io::Errno;
use sandplug_init::commands::{self, Init, Replies};
use sandplug_sandbox::{Failure, FailureKind, Result, async_trait};
use tokio::{io::AsyncWriteExt, net::UnixStream, time::timeout};

use super::{
    blocking,
    caps::SizeCaps,
    codec,
    images::ImageSettings,
    life::Life,
    liveness::{self, Answer},
    protocol::{Reply, Request, SOCKET},
    record::Record,
    socket::{self, INIT_TIMEOUT},
    state_failure,
    store::StateFolder,
};

pub(super) const OTHER_VERSION: &str = "local.version";
pub(super) const DAMAGED: &str = "local.damaged";

#[derive(Clone)]
pub(super) struct Link {
    pub(super) slot: Arc<StateFolder>,
}

/// One request, and its replies.
pub(super) struct Exchange {
    link: Link,
    stream: UnixStream,
    descriptor: Option<OwnedFd>,
    _span: tracing::Span,
}

/// A use of a sandbox's files that lasts until this is dropped, or the init ends it.
pub(super) struct Lease {
    pub(super) link: Link,
    /// Readable once the init has ended it.
    pub(super) connection: OwnedFd,
}

impl Link {
    pub(super) fn new(slot: StateFolder) -> Self {
        Self { slot: Arc::new(slot) }
    }

    pub(super) fn id(&self) -> &str {
        &self.slot.id
    }

    /// Makes a request of the init. A stopped sandbox has none, and is `sandbox.not-running`.
    pub(super) async fn send(&self, request: impl Into<Request>) -> Result<Exchange> {
        let frame = codec::encode(&request.into());
        let span = tracing::debug_span!("request", sandbox = self.id());
        let sending = async {
            let (address, _folder) = socket::address(&self.slot, SOCKET)?;
            let mut stream = UnixStream::connect(address).await?;
            stream.write_all(&frame).await?;
            Ok(stream)
        };
        match with_deadline(sending).await {
            Ok(stream) => {
                Ok(Exchange { link: self.clone(), stream, descriptor: None, _span: span })
            }
            Err(error) => Err(self.lost(error).await),
        }
    }

    /// Makes a request whose reply is `Done`.
    pub(super) async fn order(&self, request: impl Into<Request>) -> Result<Exchange> {
        Init::order(self, request.into()).await
    }

    /// Runs work that blocks on the sandbox's state folder.
    pub(super) async fn manage<T: Send + 'static>(
        &self,
        work: impl FnOnce(&StateFolder) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = Arc::clone(&self.slot);
        blocking(move || work(&slot)).await.map_err(|error| self.failure(&error))
    }

    pub(super) async fn life(&self) -> Result<Life> {
        let asking = self.manage(|slot| {
            Ok(match liveness::ask(slot, &Request::Describe)? {
                Answer::Init(Reply::Described { life }) => Ok(life),
                Answer::Init(other) => Err(unexpected(other)),
                Answer::Stopped(stopped) => Ok(stopped.life),
            })
        });
        asking.await?
    }

    pub(super) fn record(&self) -> Result<Record> {
        Record::read(&self.slot.path).map_err(|error| self.failure(&error))
    }

    pub(super) fn caps(&self) -> Result<SizeCaps> {
        SizeCaps::read(&self.slot).map_err(|error| self.failure(&error))
    }

    /// None for a sandbox that has no image.
    pub(super) fn image(&self) -> Result<Option<ImageSettings>> {
        ImageSettings::read(&self.slot.path).map_err(|error| self.failure(&error))
    }

    pub(super) async fn change_record(
        &self,
        change: impl FnOnce(&mut Record) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.life().await?;
        let changing = self.manage(|slot| {
            let _turn = slot.take_turn()?;
            let mut record = Record::read(&slot.path)?;
            match change(&mut record) {
                Ok(()) => record.write(slot).map(Ok),
                refused => Ok(refused),
            }
        });
        changing.await?
    }

    /// Why the init has broken something off: the sandbox has ended, or has been put to rest.
    pub(super) async fn interruption(&self) -> Failure {
        self.life().await.err().unwrap_or_else(|| Failure::not_running(self.id()))
    }

    async fn lost(&self, error: io::Error) -> Failure {
        if socket::is_hang_up(&error) {
            return self.interruption().await;
        }
        let message = format!("cannot reach sandbox {}: {error}", self.id());
        match error.kind() {
            io::ErrorKind::Unsupported | io::ErrorKind::TimedOut => self.failure(&error),
            _ => Failure::new(FailureKind::Unavailable, "local.connection", message),
        }
    }

    pub(super) fn failure(&self, error: &io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::NotFound => Failure::gone(self.id()),
            io::ErrorKind::Unsupported => unexpected(Reply::NotUnderstood),
            io::ErrorKind::InvalidData => {
                let fix = "its files are still in its folder under SANDPLUG_HOME";
                let message = format!("the state of sandbox {} is damaged; {fix}", self.id());
                Failure::new(FailureKind::Failed, DAMAGED, message)
            }
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => {
                let message = format!("sandbox {} has not answered for a minute", self.id());
                Failure::new(FailureKind::Timeout, "local.timeout", message)
            }
            _ => state_failure(error),
        }
    }
}

#[async_trait]
impl Init for Link {
    const PROVIDER: &str = "local";
    type Replies = Exchange;

    async fn send(&self, request: Request) -> Result<Exchange> {
        Link::send(self, request).await
    }
}

#[async_trait]
impl Replies for Exchange {
    async fn reply(&mut self) -> Result<Reply> {
        let received = with_deadline(self.receive()).await;
        self.interpret(received).await
    }

    async fn event(&mut self) -> Result<Reply> {
        let received = self.receive().await;
        self.interpret(received).await
    }
}

impl Exchange {
    /// The descriptor that came with the last reply.
    pub(super) fn descriptor(&mut self) -> Result<OwnedFd> {
        self.descriptor.take().ok_or_else(|| state_failure(&Errno::MFILE.into()))
    }

    pub(super) fn into_lease(self) -> Result<Lease> {
        let connection = self.stream.into_std().map_err(|error| state_failure(&error))?.into();
        Ok(Lease { link: self.link, connection })
    }

    async fn interpret(&self, received: io::Result<Reply>) -> Result<Reply> {
        match received {
            Ok(Reply::NotRunning) => Err(self.link.interruption().await),
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.link.lost(error).await),
        }
    }

    async fn receive(&mut self) -> io::Result<Reply> {
        let reply;
        (reply, self.descriptor) = socket::receive_async(&mut self.stream).await?;
        Ok(reply)
    }
}

impl Lease {
    /// Fails if the init has ended it.
    pub(super) async fn check(&self) -> Result<()> {
        let has_ended = liveness::is_readable_within(&self.connection, Duration::ZERO);
        if has_ended { Err(self.link.interruption().await) } else { Ok(()) }
    }
}

async fn with_deadline<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(INIT_TIMEOUT, work).await?
}

/// The failure for a reply that is not the one hoped for.
pub(super) fn unexpected(reply: Reply) -> Failure {
    commands::unexpected(Link::PROVIDER, reply)
}

//! The host's line to one sandbox. It lasts from one relay, and one init, to the next.

use std::{
    io,
    sync::{Arc, PoisonError, Weak},
    time::{Duration, Instant},
};

use futures::FutureExt;
use sandplug_init::{
    codec,
    commands::{Init, Replies, unexpected},
    container::{PROGRAM_FILE, RUNNING_PROGRAM},
    life::{Cause, Life, Phase},
    protocol::{Reply, Request},
    relay::Target,
};
use sandplug_network::messages::receive;
use sandplug_sandbox::{Failure, FailureKind, Result, async_trait};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Mutex,
    time::{sleep, timeout},
};

use crate::{
    container::{self, State},
    engine::UNAVAILABLE,
    liveness,
    record::Record,
    relay::{Channel, Relay},
    settings::Settings,
    store::Turn,
};

/// How long an init may take over something that it should do at once.
pub(crate) const INIT_TIMEOUT: Duration = Duration::from_mins(1);
/// How long the engine may go on calling a container running once its init has exited.
const EXIT_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Link(Arc<Shared>);

pub(crate) struct WeakLink(Weak<Shared>);

struct Shared {
    settings: Arc<Settings>,
    id: String,
    relay: Mutex<Option<Relay>>,
}

pub(crate) enum Found {
    Init(Relay),
    Stopped(Life),
}

/// One request, and its replies.
pub(crate) struct Exchange {
    link: Link,
    channel: Channel,
}

impl Link {
    pub(crate) fn to(settings: &Arc<Settings>, id: &str) -> Self {
        let mut links = settings.links.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = links.get(id).and_then(|link| link.0.upgrade()) {
            return Self(shared);
        }
        links.retain(|_, link| link.0.strong_count() > 0);
        let (settings, relay) = (Arc::clone(settings), Mutex::default());
        let shared = Arc::new(Shared { settings, id: id.into(), relay });
        links.insert(id.into(), WeakLink(Arc::downgrade(&shared)));
        Self(shared)
    }

    pub(crate) fn id(&self) -> &str {
        &self.0.id
    }

    pub(crate) fn settings(&self) -> &Arc<Settings> {
        &self.0.settings
    }

    pub(crate) fn record(&self) -> Result<Record> {
        Record::store(&self.settings().home)
            .read(self.id())?
            .ok_or_else(|| Failure::gone(self.id()))
    }

    /// Call nothing that may [`find`](Self::find) the sandbox while it lasts, since that takes one too.
    pub(crate) async fn take_turn(&self) -> Result<Turn<Record>> {
        Record::store(&self.settings().home).take_turn(self.id()).await
    }

    pub(crate) async fn change_record<T>(
        &self,
        change: impl FnOnce(&mut Record) -> Result<T>,
    ) -> Result<T> {
        self.life().await?;
        let turn = self.take_turn().await?;
        let mut record = self.record()?;
        let outcome = change(&mut record)?;
        turn.write(&record).await.map(|()| outcome)
    }

    /// Reaches the init, or finds that it has stopped. One that has ended is `sandbox.gone`.
    pub(crate) async fn find(&self) -> Result<Found> {
        let mut current = self.0.relay.lock().await;
        if let Some(relay) = current.as_ref().filter(|relay| !relay.has_ended()) {
            return Ok(Found::Init(relay.clone()));
        }
        let (client, started) = (self.settings().engine.client().await?, Instant::now());
        loop {
            let program = if self.record()?.is_gvisor { PROGRAM_FILE } else { RUNNING_PROGRAM };
            let name = container::name(self.id());
            let starting = timeout(INIT_TIMEOUT, Relay::start(&client.api, &name, program));
            let failure = match starting.await.map_err(|_| self.timeout())? {
                Ok(Some(relay)) => return Ok(Found::Init(current.insert(relay).clone())),
                Ok(None) => self.no_relay(),
                Err(error) => client.cannot("reach a sandbox")(error),
            };
            if !matches!(container::state(client, self.id()).await?, Some(State::Running)) {
                let turn = self.take_turn().await?;
                if let Some((record, _)) = liveness::settle(self, turn).await? {
                    return Ok(Found::Stopped(record.life));
                }
            } else if started.elapsed() > EXIT_TIME {
                return Err(failure);
            }
            sleep(Duration::from_millis(5).max(started.elapsed() / 8)).await;
        }
    }

    /// The reply to a request that may be repeated, or the life of a sandbox that has stopped.
    pub(crate) async fn ask(&self, request: &Request) -> Result<Result<Reply, Life>> {
        let started = Instant::now();
        while started.elapsed() < INIT_TIMEOUT {
            match self.find().await? {
                Found::Stopped(life) => return Ok(Err(life)),
                Found::Init(relay) => {
                    if let Some(reply) = call(&relay, request).await {
                        return Ok(Ok(reply));
                    }
                }
            }
            // The init is exiting, and its relay will follow.
            sleep(Duration::from_millis(2).max(started.elapsed() / 8)).await;
        }
        Err(self.timeout())
    }

    pub(crate) async fn life(&self) -> Result<Life> {
        match self.ask(&Request::Describe).await? {
            Ok(Reply::Described { life }) | Err(life) => Ok(life),
            Ok(other) => Err(unexpected(Self::PROVIDER, other)),
        }
    }

    /// Stores the init's timers, which must outlast a restart of the engine.
    pub(crate) async fn save_life(&self) -> Result<()> {
        let Found::Init(relay) = self.find().await? else { return Ok(()) };
        let turn = self.take_turn().await?;
        let Some(Reply::Described { life }) = call(&relay, &Request::Describe).await else {
            return Ok(());
        };
        turn.write(&Record { life, ..self.record()? }).await
    }

    /// Why a request has got no reply.
    pub(crate) async fn interruption(&self) -> Failure {
        let (id, kept) = (self.id(), "the sandbox keeps its files");
        let message = match self.life().await {
            Err(failure) if failure.code() == UNAVAILABLE => {
                format!(
                    "the container engine has stopped; {kept}: start the engine, and resume the \
                     sandbox"
                )
            }
            Err(failure) => return failure,
            Ok(life) if life.events.last().is_some_and(|event| event.cause == Cause::Crash) => {
                let cause = "the engine has restarted or killed the container";
                format!("{cause} of sandbox {id}, which ends its commands; {kept}: resume it")
            }
            Ok(life) if life.phase == Phase::Running => {
                format!(
                    "the connection to sandbox {id} was lost; its commands may still be running"
                )
            }
            Ok(_) => return Failure::not_running(id),
        };
        Failure::new(FailureKind::Unavailable, "docker.interrupted", message)
    }

    fn timeout(&self) -> Failure {
        let message = format!("sandbox {} has not answered for a minute", self.id());
        Failure::new(FailureKind::Timeout, "docker.timeout", message)
    }

    fn no_relay(&self) -> Failure {
        let cause =
            "it has used up its processes or memory, or runs under gVisor with no `runtime` set";
        let message = format!("cannot connect to sandbox {}: {cause}", self.id());
        Failure::new(FailureKind::Unavailable, "docker.connection", message)
    }
}

#[async_trait]
impl Init for Link {
    const PROVIDER: &str = "docker";
    type Replies = Exchange;

    async fn send(&self, request: Request) -> Result<Exchange> {
        let Found::Init(relay) = self.find().await? else {
            return Err(Failure::not_running(self.id()));
        };
        match timeout(INIT_TIMEOUT, open(&relay, &request)).await {
            Ok(Ok(channel)) => Ok(Exchange { link: self.clone(), channel }),
            Ok(Err(_)) => Err(self.interruption().await),
            Err(_) => Err(self.timeout()),
        }
    }
}

impl Exchange {
    /// Ends a use that lasts as long as its connection. Fails if that has broken meanwhile.
    pub(crate) async fn end(mut self) -> Result<()> {
        match self.channel.read_u8().now_or_never() {
            None => Ok(()),
            Some(_) => Err(self.link.interruption().await),
        }
    }
}

#[async_trait]
impl Replies for Exchange {
    async fn reply(&mut self) -> Result<Reply> {
        timeout(INIT_TIMEOUT, self.event()).await.unwrap_or_else(|_| Err(self.link.timeout()))
    }

    async fn event(&mut self) -> Result<Reply> {
        match receive(&mut self.channel).await {
            Ok(Reply::NotRunning) => Err(Failure::not_running(self.link.id())),
            Ok(reply) => Ok(reply),
            Err(_) => Err(self.link.interruption().await),
        }
    }
}

/// Nothing if the init has gone, or does not answer in time.
async fn call(relay: &Relay, request: &Request) -> Option<Reply> {
    let calling = async { receive(&mut open(relay, request).await?).await };
    timeout(INIT_TIMEOUT, calling).await.ok()?.ok()
}

async fn open(relay: &Relay, request: &Request) -> io::Result<Channel> {
    let mut channel = relay.open(Target::Init);
    channel.write_all(&codec::encode(request)).await.map(|()| channel)
}

//! Starting a sandbox's carrier, and keeping it in step with the state folder. Everything here blocks.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    net::{Ipv4Addr, TcpListener},
    os::unix::net::{UnixListener, UnixStream},
    sync::Arc,
};

use sandplug_sandbox::{
    ConnectionCount, ExposeSecret, Failure, FailureKind, Network, Placeholder, Result, feature,
};
use tempfile::NamedTempFile;

use super::{
    cannot, carrier,
    messages::{
        Configuration, Order, Proxy, Report, Rules, SOCKET, Secret, Secrets, Status, digest,
    },
    query::Query,
    tally::{Count, Tally},
    trust,
};
use crate::{
    platform::{
        codec,
        protocol::{Lookup, Reply, Request},
        record::Record,
        socket,
        store::{StateFolder, unless_missing},
    },
    provider::Settings,
};

/// The host's port for each of the sandbox's that has a URL, so that the next carrier has the same.
const FORWARDS: &str = "forwards";
/// The placeholders that were last set, without their values.
const PLACEHOLDERS: &str = "placeholders";
const MAX_FORWARDS: usize = 64;

/// What one handle would have the carrier do, beside what the state folder says.
pub(super) struct Wanted {
    pub(super) settings: Arc<Settings>,
    pub(super) placeholders: Option<Arc<[Placeholder]>>,
    pub(super) need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Nothing,
    /// One that runs, even with nothing to carry yet.
    Carrier,
    /// The handle's placeholders in place of any others. Otherwise only a new carrier gets them,
    /// since another handle may have taken them away on purpose.
    OwnPlaceholders,
}

impl Wanted {
    pub(super) fn needs_carrier(&self, slot: &StateFolder, record: &Record) -> bool {
        self.need == Need::Carrier
            || !record.allow.is_empty()
            || self.placeholders.as_ref().is_some_and(|list| !list.is_empty())
            || slot.path.join(FORWARDS).exists()
    }

    /// What a carrier with this status must be told. Nothing if it is up to date.
    fn changes(&self, slot: &StateFolder, status: &Status) -> io::Result<Option<Configuration>> {
        let (record, forwards) = (Record::read(&slot.path)?, read_forwards(slot)?);
        let proxy = self.settings.proxy.as_ref().map(|proxy| Proxy {
            address: proxy.address.clone(),
            login: proxy.login.as_ref().map(|login| login.expose_secret().into()),
            exceptions: proxy.exceptions.iter().map(ToString::to_string).collect(),
        });
        let secrets = self.placeholders.as_deref().filter(|list| match &status.secrets {
            Some(held) => self.need == Need::OwnPlaceholders && *held != digest(&to_wire(list)),
            None => are_in_force(slot, list),
        });
        let changes = Configuration {
            rules: Rules { allow: record.allow, deny: record.deny },
            forwards: forwards.into_iter().collect(),
            token: (!record.public_ports).then_some(record.port_token),
            proxy: proxy.filter(|proxy| status.proxy != Some(digest(proxy))),
            secrets: secrets.map(|list| with_keys(slot, list)).transpose()?,
        };
        let is_current = status.rules == Some(digest(&changes.rules))
            && status.forwards == changes.forwards
            && changes.proxy.is_none()
            && changes.secrets.is_none();
        Ok((!is_current).then_some(changes))
    }
}

pub(super) fn has_been_started(slot: &StateFolder) -> bool {
    slot.path.join(SOCKET).exists()
}

/// Nothing if the sandbox needs a carrier, but has no init.
pub(super) fn update(slot: &StateFolder, wanted: &Wanted) -> io::Result<Option<Result<Status>>> {
    if let Some(status) = describe(slot)?
        && wanted.changes(slot, &status)?.is_none()
    {
        return Ok(Some(Ok(status)));
    }
    // Or a slow host could bring back rules that another has since replaced.
    let _turn = slot.take_turn()?;
    let has_init = || socket::call(slot, &Request::Describe).map(|reply| reply.is_some());
    let status = match describe(slot)? {
        Some(status) => status,
        None if !wanted.needs_carrier(slot, &Record::read(&slot.path)?) => {
            unless_missing(fs::remove_file(slot.path.join(SOCKET)))?;
            return Ok(Some(Ok(Status::default())));
        }
        None if !has_init()? => return Ok(None),
        None => match start(slot) {
            Ok(()) => Status::default(),
            Err(error) => return Ok(Some(Err(cannot("start the sandbox's network", &error)))),
        },
    };
    let Some(settings) = wanted.changes(slot, &status)? else { return Ok(Some(Ok(status))) };
    let chosen = settings.forwards.clone();
    match order(slot, &Order::Configure { settings })? {
        Some((Report::Described { status }, _)) => {
            if status.forwards != chosen {
                write_forwards(slot, &status.forwards)?;
            }
            Ok(Some(Ok(status)))
        }
        _ if !has_init()? => Ok(None),
        other => Ok(Some(Err(failure_of(other)))),
    }
}

/// Keeps other handles from giving a new carrier any placeholders but these.
pub(super) fn put_in_force(slot: &StateFolder, placeholders: &[Placeholder]) -> io::Result<()> {
    let (path, wanted) = (slot.path.join(PLACEHOLDERS), without_values(placeholders));
    if unless_missing(fs::read(&path))?.as_ref() == Some(&wanted) {
        return Ok(());
    }
    replace_file(slot, PLACEHOLDERS, &wanted)
}

fn are_in_force(slot: &StateFolder, placeholders: &[Placeholder]) -> bool {
    let stored = unless_missing(fs::read(slot.path.join(PLACEHOLDERS)));
    stored.is_ok_and(|stored| stored.is_none_or(|it| it == without_values(placeholders)))
}

fn without_values(placeholders: &[Placeholder]) -> Vec<u8> {
    let uses = placeholders.iter().map(|it| format!("{} {} {}", it.text(), it.origin, it.header));
    codec::to_stored(&uses.collect::<Vec<_>>())
}

/// The host's port for one of the sandbox's. The next [`update`] opens it.
pub(super) fn add_forward(slot: &StateFolder, port: u16) -> io::Result<Result<u16>> {
    let _turn = slot.take_turn()?;
    let mut forwards = read_forwards(slot)?;
    if let Some(outside) = forwards.get(&port) {
        return Ok(Ok(*outside));
    }
    if forwards.len() >= MAX_FORWARDS {
        let message =
            format!("a local sandbox has URLs for {MAX_FORWARDS} ports; use one of those");
        return Ok(Err(Failure::new(FailureKind::Limit, "port.too-many", message)));
    }
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    forwards.insert(port, free);
    write_forwards(slot, &Vec::from_iter(forwards)).map(|()| Ok(free))
}

/// Returns the proxy's port in the sandbox, and the connection that keeps it open.
pub(super) fn open_secret_proxy(
    slot: &StateFolder,
    placeholder: &Placeholder,
) -> io::Result<Result<(u16, UnixStream)>> {
    let secrets = with_keys(slot, std::slice::from_ref(placeholder))?;
    Ok(match order(slot, &Order::OpenSecretProxy { secrets })? {
        Some((Report::Opened { port }, connection)) => Ok((port, connection)),
        other => Err(failure_of(other)),
    })
}

pub(super) fn take_connections(
    slot: &StateFolder,
    rules: &Network,
) -> io::Result<Vec<ConnectionCount>> {
    let mut tally = match order(slot, &Order::TakeConnections)? {
        Some((Report::Counted { tally }, _)) => tally,
        _ => Tally::default(),
    };
    // A failure here must not lose what the carrier has given up. The init's counts can wait.
    if let Ok(Some((Reply::LookedUp { lookups }, _))) = socket::call(slot, &Request::TakeLookups) {
        for Lookup { query, count: attempts, last_at_nanos } in lookups {
            let name = Query::parse(&query).filter(Query::is_for_address).and_then(|it| it.name());
            // A granted name that failed while the carrier was dead was not refused.
            let name = name.filter(|name| !rules.permits_lookup(name));
            if let Some(name) = name.or(query.is_empty().then(|| ConnectionCount::OTHERS.into())) {
                tally.add(name, true, Count { attempts, last_at_nanos });
            }
        }
    }
    if tally.is_empty() && !Tally::is_saved(slot) {
        return Ok(Vec::new());
    }
    tally.report(&Tally::open_file(slot)?)
}

/// Its socket is made here, so that the first order can be sent before it is ready.
fn start(slot: &StateFolder) -> io::Result<()> {
    let (address, _folder) = socket::address(slot, SOCKET)?;
    unless_missing(fs::remove_file(&address))?;
    carrier::spawn(slot, UnixListener::bind(address)?)
}

fn describe(slot: &StateFolder) -> io::Result<Option<Status>> {
    Ok(match order(slot, &Order::Describe)? {
        Some((Report::Described { status }, _)) => Some(status),
        _ => None,
    })
}

/// Nothing if there is no carrier.
fn order(slot: &StateFolder, order: &Order) -> io::Result<Option<(Report, UnixStream)>> {
    let outcome = socket::converse(slot, SOCKET, order)?;
    Ok(outcome.map(|((report, _), connection)| (report, connection)))
}

fn failure_of(outcome: Option<(Report, UnixStream)>) -> Failure {
    match outcome {
        Some((Report::Failed { step, reason }, _)) => cannot(&step, &io::Error::other(reason)),
        Some((Report::Unsupported { reason }, _)) => {
            let fix = "run `sudo modprobe -a af_packet nft_tproxy nft_reject_ipv4`, and stop the sandbox if it exists";
            let message = format!("this kernel can't give a sandbox a network ({reason}); {fix}");
            Failure::new(FailureKind::Unsupported, feature::SANDBOX_NETWORK, message)
        }
        _ => cannot(
            "use the sandbox's network",
            &io::Error::other("its carrier has ended; try again"),
        ),
    }
}

fn to_wire(placeholders: &[Placeholder]) -> Vec<Secret> {
    let secret = |it: &Placeholder| Secret {
        placeholder: it.text(),
        origin: it.origin.to_string(),
        header: it.header.clone(),
        value: it.value.expose_secret().into(),
    };
    placeholders.iter().map(secret).collect()
}

fn with_keys(slot: &StateFolder, placeholders: &[Placeholder]) -> io::Result<Secrets> {
    let list = to_wire(placeholders);
    if !placeholders.iter().any(|it| it.origin.is_secure()) {
        return Ok(Secrets { list, authority_key: Box::default(), roots: Vec::new() });
    }
    Ok(Secrets { list, authority_key: trust::key(slot)?, roots: trust::HOST_ROOTS.clone() })
}

fn read_forwards(slot: &StateFolder) -> io::Result<BTreeMap<u16, u16>> {
    let bytes = unless_missing(fs::read(slot.path.join(FORWARDS)))?.unwrap_or_default();
    // A power cut may have emptied it. The URLs are then asked for again.
    Ok(codec::from_stored::<Vec<_>>(&bytes).unwrap_or_default().into_iter().collect())
}

fn write_forwards(slot: &StateFolder, forwards: &[(u16, u16)]) -> io::Result<()> {
    replace_file(slot, FORWARDS, &codec::to_stored(&forwards.to_vec()))
}

fn replace_file(slot: &StateFolder, name: &str, content: &[u8]) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(&slot.path)?;
    draft.write_all(content)?;
    Ok(draft.persist(slot.path.join(name)).map(drop)?)
}

//! Starting a sandbox's carrier, and keeping it in step with the state folder. Everything here blocks.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    net::{Ipv4Addr, TcpListener},
    path::Path,
    sync::Arc,
};

use sandplug_init::{codec, protocol::Lookup};
use sandplug_sandbox::{
    ConnectionCount, ExposeSecret, Failure, FailureKind, Network, Placeholder, Result, feature,
    unless_missing,
};
use tempfile::NamedTempFile;

use crate::{
    link::{CarrierConnection, SandboxLink, StoredSettings},
    messages::{
        Configuration, Order, Proxy, Report, Rules, SOCKET, Secret, Secrets, Status, digest,
    },
    proxy::ProxySettings,
    query::Query,
    tally::{Count, Tally},
    trust,
};

/// The host's port for each of the sandbox's that has a URL, so that the next carrier has the same.
const FORWARDS: &str = "forwards";
/// The placeholders that were last set, without their values.
const PLACEHOLDERS: &str = "placeholders";
const MAX_FORWARDS: usize = 64;

/// What one handle would have the carrier do, beside what the state folder says.
pub(crate) struct Wanted {
    pub(crate) proxy: Option<ProxySettings>,
    pub(crate) placeholders: Option<Arc<[Placeholder]>>,
    pub(crate) need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// One that runs, even with nothing to carry yet.
    Carrier,
    /// The handle's placeholders in place of any others. Otherwise only a new carrier gets them,
    /// since another handle may have taken them away on purpose.
    OwnPlaceholders,
}

impl Wanted {
    pub(crate) fn needs_carrier(&self, folder: &Path, rules: &Rules) -> bool {
        self.need == Need::Carrier
            || !rules.allow.is_empty()
            || self.placeholders.as_ref().is_some_and(|list| !list.is_empty())
            || folder.join(FORWARDS).exists()
    }

    /// What a carrier with this status must be told. Nothing if it is up to date.
    fn changes(
        &self,
        link: &impl SandboxLink,
        status: &Status,
    ) -> io::Result<Option<Configuration>> {
        let (folder, StoredSettings { rules, token }) = (link.folder(), link.settings()?);
        let proxy = self.proxy.as_ref().map(|proxy| Proxy {
            address: proxy.address.clone(),
            login: proxy.login.as_ref().map(|login| login.expose_secret().into()),
            exceptions: proxy.exceptions.iter().map(ToString::to_string).collect(),
        });
        let secrets = self.placeholders.as_deref().filter(|list| match &status.secrets {
            Some(held) => self.need == Need::OwnPlaceholders && *held != digest(&to_wire(list)),
            None => are_in_force(folder, list),
        });
        let changes = Configuration {
            rules,
            forwards: read_forwards(folder)?.into_iter().collect(),
            token,
            proxy: proxy.filter(|proxy| status.proxy != Some(digest(proxy))),
            secrets: secrets.map(|list| with_keys(folder, list)).transpose()?,
        };
        let is_current = status.rules == Some(digest(&changes.rules))
            && status.forwards == changes.forwards
            && changes.proxy.is_none()
            && changes.secrets.is_none();
        Ok((!is_current).then_some(changes))
    }
}

pub(crate) fn has_been_started(folder: &Path) -> bool {
    folder.join(SOCKET).exists()
}

/// Nothing if the sandbox needs a carrier, but has no init.
pub(crate) fn update<L: SandboxLink>(
    link: &L,
    wanted: &Wanted,
) -> io::Result<Option<Result<Status>>> {
    if let Some(status) = describe(link)?
        && wanted.changes(link, &status)?.is_none()
    {
        return Ok(Some(Ok(status)));
    }
    // Or a slow host could bring back rules that another has since replaced.
    let _turn = link.take_turn()?;
    let folder = link.folder();
    let status = match describe(link)? {
        Some(status) => status,
        None if !wanted.needs_carrier(folder, &link.settings()?.rules) => {
            unless_missing(fs::remove_file(folder.join(SOCKET)))?;
            return Ok(Some(Ok(Status::default())));
        }
        None if !link.can_be_carried()? => return Ok(None),
        None => match link.start_carrier() {
            Ok(()) => Status::default(),
            Err(error) => return Ok(Some(Err(L::cannot("start the sandbox's network", &error)))),
        },
    };
    let Some(settings) = wanted.changes(link, &status)? else { return Ok(Some(Ok(status))) };
    let chosen = settings.forwards.clone();
    match link.give_order(&Order::Configure { settings })? {
        Some((Report::Described { status }, _)) => {
            if status.forwards != chosen {
                write_forwards(folder, &status.forwards)?;
            }
            Ok(Some(Ok(status)))
        }
        _ if !link.can_be_carried()? => Ok(None),
        other => Ok(Some(Err(failure_of::<L>(other)))),
    }
}

/// Keeps other handles from giving a new carrier any placeholders but these.
pub(crate) fn put_in_force(folder: &Path, placeholders: &[Placeholder]) -> io::Result<()> {
    let (path, wanted) = (folder.join(PLACEHOLDERS), without_values(placeholders));
    if unless_missing(fs::read(&path))?.as_ref() == Some(&wanted) {
        return Ok(());
    }
    replace_file(folder, PLACEHOLDERS, &wanted)
}

fn are_in_force(folder: &Path, placeholders: &[Placeholder]) -> bool {
    let stored = unless_missing(fs::read(folder.join(PLACEHOLDERS)));
    stored.is_ok_and(|stored| stored.is_none_or(|it| it == without_values(placeholders)))
}

fn without_values(placeholders: &[Placeholder]) -> Vec<u8> {
    let uses = placeholders.iter().map(|it| format!("{} {} {}", it.text(), it.origin, it.header));
    codec::to_stored(&uses.collect::<Vec<_>>())
}

/// The host's port for one of the sandbox's. The next [`update`] opens it.
pub(crate) fn add_forward<L: SandboxLink>(link: &L, port: u16) -> io::Result<Result<u16>> {
    let _turn = link.take_turn()?;
    let mut forwards = read_forwards(link.folder())?;
    if let Some(outside) = forwards.get(&port) {
        return Ok(Ok(*outside));
    }
    if forwards.len() >= MAX_FORWARDS {
        let message = format!(
            "a {} sandbox can have URLs for at most {MAX_FORWARDS} ports; use a port that already \
             has a URL",
            L::PROVIDER
        );
        return Ok(Err(Failure::new(FailureKind::Limit, "port.too-many", message)));
    }
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    forwards.insert(port, free);
    write_forwards(link.folder(), &Vec::from_iter(forwards)).map(|()| Ok(free))
}

/// Returns the proxy's port in the sandbox, and the connection that keeps it open.
pub(crate) fn open_secret_proxy<L: SandboxLink>(
    link: &L,
    placeholder: &Placeholder,
) -> io::Result<Result<(u16, CarrierConnection)>> {
    let secrets = with_keys(link.folder(), std::slice::from_ref(placeholder))?;
    Ok(match link.give_order(&Order::OpenSecretProxy { secrets })? {
        Some((Report::Opened { port }, connection)) => Ok((port, connection)),
        other => Err(failure_of::<L>(other)),
    })
}

pub(crate) fn take_connections(
    link: &impl SandboxLink,
    rules: &Network,
) -> io::Result<Vec<ConnectionCount>> {
    let mut tally = match link.give_order(&Order::TakeConnections)? {
        Some((Report::Counted { tally }, _)) => tally,
        _ => Tally::default(),
    };
    // A failure here must not lose what the carrier has given up. The init's counts can wait.
    for Lookup { query, count: attempts, last_at_nanos } in link.take_lookups().unwrap_or_default()
    {
        let name = Query::parse(&query).filter(Query::is_for_address).and_then(|it| it.name());
        // A granted name that failed while the carrier was dead was not refused.
        let name = name.filter(|name| !rules.permits_lookup(name));
        if let Some(name) = name.or(query.is_empty().then(|| ConnectionCount::OTHERS.into())) {
            tally.add(name, true, Count { attempts, last_at_nanos });
        }
    }
    if tally.is_empty() && !Tally::is_saved(link.folder()) {
        return Ok(Vec::new());
    }
    tally.report(&Tally::open_file(link.folder())?)
}

fn describe(link: &impl SandboxLink) -> io::Result<Option<Status>> {
    Ok(match link.give_order(&Order::Describe)? {
        Some((Report::Described { status }, _)) => Some(status),
        _ => None,
    })
}

fn failure_of<L: SandboxLink>(outcome: Option<(Report, CarrierConnection)>) -> Failure {
    match outcome {
        Some((Report::Failed { step, reason }, _)) => L::cannot(&step, &io::Error::other(reason)),
        Some((Report::Unsupported { reason }, _)) => {
            let fix = L::KERNEL_FIX;
            let message = format!("this kernel can't give a sandbox a network ({reason}); {fix}");
            Failure::new(FailureKind::Unsupported, feature::SANDBOX_NETWORK, message)
        }
        _ => L::cannot(
            "use the sandbox's network",
            &io::Error::other("the program that forwards its traffic has ended; try again"),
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

fn with_keys(folder: &Path, placeholders: &[Placeholder]) -> io::Result<Secrets> {
    let list = to_wire(placeholders);
    if !placeholders.iter().any(|it| it.origin.is_secure()) {
        return Ok(Secrets { list, authority_key: Box::default(), roots: Vec::new() });
    }
    Ok(Secrets { list, authority_key: trust::key(folder)?, roots: trust::HOST_ROOTS.clone() })
}

fn read_forwards(folder: &Path) -> io::Result<BTreeMap<u16, u16>> {
    let bytes = unless_missing(fs::read(folder.join(FORWARDS)))?.unwrap_or_default();
    // A power cut may have emptied it. The URLs are then asked for again.
    Ok(codec::from_stored::<Vec<_>>(&bytes).unwrap_or_default().into_iter().collect())
}

fn write_forwards(folder: &Path, forwards: &[(u16, u16)]) -> io::Result<()> {
    replace_file(folder, FORWARDS, &codec::to_stored(&forwards.to_vec()))
}

fn replace_file(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft.persist(folder.join(name)).map(drop)?)
}

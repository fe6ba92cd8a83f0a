//! The carrier: one sandbox's way out and way in, as a process of its own.
//!
//! It reads what a hostile sandbox sends, so it runs as the sandbox's host user, can't start a
//! program or write a file, and has a bound on all that it holds. It has one thread for its work.

mod confine;
mod connection;
mod destination;
mod diversion;
mod egress;
mod entry;
mod forward;
mod handshake;
mod http;
mod idle;
mod init;
mod names;
mod netlink;
mod orders;
mod proxy;
mod secrets;
mod splice;
mod substitution;
mod tls;

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    sync::Arc,
};

use tokio::runtime;

pub(super) use self::entry::spawn;
use self::{
    egress::{Diverted, Egress},
    handshake::LOOPBACKS,
    orders::{Carrier, failed},
};
use super::{messages::Order, tally::Tally};
use crate::platform::{codec, protocol::Request, socket};

/// Held by a carrier for as long as it has ports, so that the next one finds them free.
const LOCK: &str = "carrier.lock";

/// Serves the sandbox whose state folder is the working folder, with orders from stdin.
fn run() -> io::Result<()> {
    let orders = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let prepared = match Prepared::new() {
        Ok(prepared) => prepared,
        Err(error) => {
            let (mut host, _) = orders.accept()?;
            socket::receive::<Order>(&host)?;
            return host.write_all(&codec::encode(&failed("start the sandbox's network", &error)));
        }
    };
    let Prepared { lock: _lock, tally, init, resolver, diverted } = prepared;
    let (resolver, _borrowed) = resolver.unzip();
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let egress = Egress::new();
    let served = runtime.block_on(async {
        Carrier::new(Arc::clone(&egress), resolver, diverted)?.serve(orders, init).await
    });
    let saved = egress.dialer.take_tally().save(&tally);
    // A lookup that hangs is not waited for.
    runtime.shutdown_background();
    served.and(saved)
}

/// All that takes rights which the carrier then gives up.
struct Prepared {
    lock: File,
    tally: File,
    /// Readable once the init has ended.
    init: OwnedFd,
    /// With the connection that keeps the init from reading it.
    resolver: Option<(OwnedFd, UnixStream)>,
    /// For IPv4 and for IPv6.
    diverted: [io::Result<Diverted>; 2],
}

impl Prepared {
    fn new() -> io::Result<Self> {
        rustix::thread::set_name(c"sandplug-net")?;
        let lock = File::create(LOCK)?;
        lock.lock()?;
        let tally = Tally::open_file(&init::state_folder())?;
        confine::leave_root()?;
        let (init, _) = init::descriptor(&Request::Describe)?;
        let (socket, _) = init::descriptor(&Request::OpenSocket { ipv6: false })?;
        let diverted = confine::inside(&socket, || Ok(LOOPBACKS.map(Diverted::set_up)))?;
        let resolver = init::descriptor(&Request::BorrowResolver).ok();
        confine::lock_down()?;
        Ok(Self { lock, tally, init, resolver, diverted })
    }
}

#[cfg(fuzzing)]
pub(super) fn fuzz(bytes: &[u8]) {
    let _ = handshake::Syn::parse(bytes).map(|syn| (syn.copy(), syn.reset()));
    substitution::fuzz(bytes);
}

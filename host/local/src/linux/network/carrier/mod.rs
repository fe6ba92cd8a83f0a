//! The carrier: one sandbox's way out and way in, as a process of its own.
//!
//! It reads what a hostile sandbox sends, so it runs as the sandbox's host user, can't start a
//! program or write a file, and has a bound on all that it holds. It has one thread for its work.

mod confine;
mod entry;
mod handshake;
mod init;
mod sockets;
mod splice;

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    time::Duration,
};

use sandplug_network::{
    Tally,
    carrier::{ACCEPT_PAUSE, Carrier, Diverted, LOCK, failed, receive_order},
    diversion::LOOPBACKS,
    messages::Order,
};
use socket2::Socket;
use tokio::{
    net::{self, UdpSocket, unix::pipe},
    runtime,
    sync::mpsc,
    time::sleep,
};

pub(super) use self::entry::spawn;
use self::{
    handshake::Handshakes,
    sockets::{Namespace, Resolver},
};
use crate::platform::{codec, liveness::is_readable_within, protocol::Request, socket};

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
    let served = runtime.block_on(async {
        let resolver = resolver.map(|it| UdpSocket::from_std(it.into()).map(Resolver));
        let diverted = diverted.map(|it| it.and_then(sockets::register));
        let mut carrier = Carrier::new(Namespace, resolver.transpose()?, diverted);
        let served = serve(&mut carrier, orders, init).await;
        served.and(carrier.take_tally().save(&tally))
    });
    // A lookup that hangs is not waited for.
    runtime.shutdown_background();
    served
}

/// Takes one order at a time, until the init has ended.
async fn serve(
    carrier: &mut Carrier<Namespace>,
    orders: UnixListener,
    init: OwnedFd,
) -> io::Result<()> {
    orders.set_nonblocking(true)?;
    let orders = net::UnixListener::from_std(orders)?;
    // No pipe, but never read either: this is Tokio's safe way to wait for any descriptor.
    let init = pipe::Receiver::from_owned_fd_unchecked(init)?;
    let (sender, mut received) = mpsc::channel(1);
    tokio::spawn(async move {
        loop {
            match orders.accept().await {
                Ok((host, _)) => drop(tokio::spawn(receive_order(host, sender.clone()))),
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    loop {
        let (order, host) = tokio::select! {
            _ = init.readable() => return Ok(()),
            Some(received) = received.recv() => received,
        };
        // The order may be meant for the carrier of the sandbox's next init.
        if is_readable_within(&init, Duration::ZERO) {
            return Ok(());
        }
        carrier.answer(order, host).await;
    }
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
    diverted: [io::Result<Diverted<Socket, Handshakes<OwnedFd>>>; 2],
}

impl Prepared {
    fn new() -> io::Result<Self> {
        rustix::thread::set_name(c"sandplug-net")?;
        let lock = File::create(LOCK)?;
        lock.lock()?;
        let tally = Tally::open_file(&init::state_folder().path)?;
        confine::leave_root()?;
        let (init, _) = init::descriptor(&Request::Describe)?;
        let (socket, _) = init::descriptor(&Request::OpenSocket { ipv6: false })?;
        let diverted = confine::inside(&socket, || Ok(LOOPBACKS.map(sockets::divert)))?;
        let resolver = init::descriptor(&Request::BorrowResolver).ok();
        confine::lock_down()?;
        Ok(Self { lock, tally, init, resolver, diverted })
    }
}

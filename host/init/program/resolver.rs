//! Says that no name exists while the sandbox has no carrier, and remembers what was asked.
//!
//! It parses nothing. The host reads the queries later, to tell what was refused.

use std::{
    collections::BTreeMap,
    io, mem,
    net::{Ipv4Addr, UdpSocket},
};

use crate::{
    life::now_nanos,
    peer::Peer,
    protocol::{Lookup, Reply},
    readiness::Readiness,
    sys::abi::POLLIN,
};

const DNS_PORT: u16 = 53;
const MAX_QUERY_BYTES: usize = 512;
const MAX_LOOKUPS: usize = 256;
/// So that a flood leaves the init time for its other work.
const QUERIES_AT_ONCE: usize = 64;

// In the third and fourth bytes of a DNS message.
const IS_RESPONSE: u8 = 0x80;
const RECURSION_AVAILABLE: u8 = 0x80;
const NO_SUCH_NAME: u8 = 3;

pub(crate) struct Resolver {
    socket: UdpSocket,
    /// While it is connected, the socket is the carrier's to read.
    carrier: Option<Peer>,
    /// How often and when last each query came. Those that had no room are under an empty one.
    lookups: BTreeMap<Box<[u8]>, (u64, u64)>,
}

impl Resolver {
    pub(crate) fn bind() -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, DNS_PORT))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, carrier: None, lookups: BTreeMap::new() })
    }

    pub(crate) fn lend(&mut self, mut carrier: Peer) {
        carrier.send_with(&Reply::Done, &self.socket);
        self.carrier = Some(carrier);
    }

    pub(crate) fn take_lookups(&mut self) -> Reply {
        let lookups = mem::take(&mut self.lookups).into_iter();
        let lookup = |(query, (count, last_at_nanos))| Lookup { query, count, last_at_nanos };
        Reply::LookedUp { lookups: lookups.map(lookup).collect() }
    }

    pub(crate) fn register(&self, readiness: &mut Readiness) {
        match &self.carrier {
            Some(carrier) => readiness.want([carrier], POLLIN),
            None => readiness.want([&self.socket], POLLIN),
        }
    }

    pub(crate) fn advance(&mut self, readiness: &Readiness) {
        self.carrier.take_if(|carrier| readiness.has(carrier) && carrier.has_left());
        if readiness.has(&self.socket) {
            let _ = (0..QUERIES_AT_ONCE).try_for_each(|_| self.refuse_next());
        }
    }

    fn refuse_next(&mut self) -> io::Result<()> {
        let mut buffer = [0; MAX_QUERY_BYTES];
        let (size, client) = self.socket.recv_from(&mut buffer)?;
        let message = buffer.get_mut(..size).unwrap_or_default();
        let mut query = Box::<[u8]>::from(&*message);
        let [_, _, kind @ ..IS_RESPONSE, outcome, ..] = message else { return Ok(()) };
        (*kind, *outcome) = (*kind | IS_RESPONSE, RECURSION_AVAILABLE | NO_SUCH_NAME);

        // Repeats differ only in their id.
        query.iter_mut().take(size_of::<u16>()).for_each(|byte| *byte = 0);
        let has_room = self.lookups.len() < MAX_LOOKUPS || self.lookups.contains_key(&query);
        let seen = self.lookups.entry(if has_room { query } else { Box::default() }).or_default();
        *seen = (seen.0 + 1, now_nanos());
        self.socket.send_to(message, client).map(drop)
    }
}

//! The carrier: one sandbox's way out and way in.
//!
//! It reads what a hostile sandbox sends, so it has a bound on all that it holds. It needs a Tokio
//! runtime of its own, with one thread: no task sees another's step half done, and all of them end
//! with the runtime.

mod connection;
mod destination;
mod egress;
mod forward;
mod http;
mod idle;
mod inside;
mod names;
mod orders;
mod proxy;
mod secrets;
mod substitution;
mod syn;
mod tls;

pub use self::{
    connection::ACCEPT_PAUSE,
    destination::in_time,
    inside::{Accepted, Datagrams, Diverted, Inside, Listener, Stream, reset_on_drop},
    orders::{Carrier, failed, receive_order},
};

/// A file in the sandbox's folder. A carrier locks it for as long as it has ports, so that the next
/// one finds them free.
pub const LOCK: &str = "carrier.lock";

#[cfg(fuzzing)]
pub(super) fn fuzz(bytes: &[u8]) {
    let _ = syn::Syn::parse(bytes).map(|syn| (syn.copy(), syn.reset()));
    substitution::fuzz(bytes);
}

//! How any host's orders reach the carrier, which may be in another process.
//!
//! It listens on the host's loopback, since not every system has Unix sockets. Other users can
//! reach that too, so each end shows a key from a file that only this user can read.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    net::{self, Ipv4Addr},
    path::Path,
    time::Duration,
};

use futures::{StreamExt, stream};
use sandplug_init::codec::{self, Wire, record};
use sandplug_network::{
    carrier::{LOCK, Listener, receive_order},
    messages::{Order, SOCKET},
};
use sandplug_sandbox::unless_missing;
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::timeout,
};

const KEY_BYTES: usize = 32;
/// How long either end waits for the other's key.
const KEY_TIME: Duration = Duration::from_secs(15);
const KEYS_AWAITED_AT_ONCE: usize = 64;

record! {
    /// What the file [`SOCKET`] holds. Each carrier has new keys.
    struct Address {
        port: u16,
        host_key: Box<[u8]>,
        carrier_key: Box<[u8]>,
    }
}

/// The carrier's end. Hosts can connect before it serves.
pub(super) struct OrderListener {
    listener: net::TcpListener,
    address: Address,
}

impl OrderListener {
    /// Also returns the [`LOCK`], once the last carrier has given that up. Blocks.
    pub(super) fn open(folder: &Path) -> io::Result<(Self, File)> {
        unless_missing(fs::remove_file(folder.join(SOCKET)))?;
        let lock = File::create(folder.join(LOCK))?;
        lock.lock()?;
        let listener = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let address = Address { port, host_key: new_key()?, carrier_key: new_key()? };
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(&codec::to_stored(&address))?;
        draft.persist(folder.join(SOCKET))?;
        Ok((Self { listener, address }, lock))
    }

    /// Passes on the order of each host that has shown its key, for ever.
    pub(super) async fn serve(self, orders: mpsc::Sender<(Order, TcpStream)>) -> io::Result<()> {
        let Address { host_key, carrier_key, .. } = &self.address;
        let hosts = stream::unfold(TcpListener::from_std(self.listener)?, |mut listener| async {
            Some((listener.next().await?.stream, listener))
        });
        let admitting = hosts.for_each_concurrent(KEYS_AWAITED_AT_ONCE, |mut host| {
            let orders = orders.clone();
            async move {
                if expect_key(&mut host, host_key).await.is_ok()
                    && host.write_all(carrier_key).await.is_ok()
                {
                    tokio::spawn(receive_order(host, orders));
                }
            }
        });
        admitting.await;
        Ok(())
    }
}

/// A connection that is ready for one order. Nothing if there is no carrier.
pub(super) async fn connect(folder: &Path) -> io::Result<Option<TcpStream>> {
    let Some(Address { port, host_key, carrier_key }) = find(folder)? else { return Ok(None) };
    let connecting = async {
        let mut carrier = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        carrier.set_nodelay(true)?;
        carrier.write_all(&host_key).await?;
        expect_key(&mut carrier, &carrier_key).await.map(|()| carrier)
    };
    unless_hung_up(connecting.await)
}

/// Nothing if the other end is no carrier, or no longer.
pub(super) fn unless_hung_up<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{
        BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, TimedOut, UnexpectedEof,
    };
    match outcome {
        Err(error) => match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionRefused | ConnectionReset
            | UnexpectedEof => Ok(None),
            TimedOut => Err(io::Error::other(
                "the program that forwards its traffic does not answer; if another program that \
                 uses the sandbox is suspended, resume or end that program",
            )),
            _ => Err(error),
        },
        Ok(value) => Ok(Some(value)),
    }
}

/// The file outlasts its carrier, whose port may be anyone's by now.
fn find(folder: &Path) -> io::Result<Option<Address>> {
    let Some(lock) = unless_missing(File::open(folder.join(LOCK)))? else { return Ok(None) };
    match lock.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => {
            let stored = unless_missing(fs::read(folder.join(SOCKET)))?;
            stored.map(|bytes| codec::from_stored(&bytes)).transpose()
        }
    }
}

async fn expect_key(stream: &mut TcpStream, key: &[u8]) -> io::Result<()> {
    let mut shown = [0; KEY_BYTES];
    timeout(KEY_TIME, stream.read_exact(&mut shown)).await??;
    bool::from(shown.ct_eq(key)).then_some(()).ok_or(io::ErrorKind::ConnectionRefused.into())
}

fn new_key() -> io::Result<Box<[u8]>> {
    let mut key = [0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(io::Error::other)?;
    Ok(key.into())
}

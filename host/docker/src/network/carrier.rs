//! The carrier, as a thread of one of the hosts that have a handle to the sandbox.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread::{self, JoinHandle},
};

use sandplug_network::{Tally, carrier::Carrier, diversion::LOOPBACKS};
use tokio::{runtime, sync::mpsc};
use tokio_util::sync::CancellationToken;

use super::{orders::OrderListener, sockets::Container};
use crate::relay::Relay;

/// Those of this process, by the folders of their sandboxes.
static CARRIERS: Mutex<BTreeMap<PathBuf, Weak<CarrierThread>>> = Mutex::new(BTreeMap::new());

/// All of this process's handles to a sandbox share it. It ends with the last, or with its relay.
pub(super) struct CarrierThread {
    end: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl CarrierThread {
    /// Blocks until the sandbox's last carrier has given up its ports.
    pub(super) fn start(folder: &Path, relay: Relay) -> io::Result<Arc<Self>> {
        let (orders, lock) = OrderListener::open(folder)?;
        let (container, tally) = (Container::new(relay), Tally::open_file(folder)?);
        let end = container.lost.clone();
        let thread = thread::Builder::new().name("sandplug-net".into()).spawn(move || {
            if let Err(error) = run(&tally, &container, orders) {
                tracing::debug!(%error, "the carrier has failed");
            }
            drop(lock);
        })?;
        let started = Arc::new(Self { end, thread: Some(thread) });
        let mut carriers = carriers();
        carriers.retain(|_, carrier| carrier.strong_count() > 0);
        carriers.insert(folder.into(), Arc::downgrade(&started));
        Ok(started)
    }

    pub(super) fn find(folder: &Path) -> Option<Arc<Self>> {
        carriers().get(folder)?.upgrade()
    }
}

impl Drop for CarrierThread {
    /// Waits for the counts to be saved, since the process may be about to exit.
    fn drop(&mut self) {
        self.end.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn carriers() -> MutexGuard<'static, BTreeMap<PathBuf, Weak<CarrierThread>>> {
    CARRIERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn run(tally: &File, container: &Container, orders: OrderListener) -> io::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let (end, mut carrier) = (container.lost.clone(), None);
    let served = runtime.block_on(async {
        let (sender, mut received) = mpsc::channel(1);
        tokio::spawn(orders.serve(sender));
        let serving = async {
            let [ipv4, ipv6] = LOOPBACKS.map(|loopback| container.divert(loopback));
            let diverted = <[_; 2]>::from(tokio::join!(ipv4, ipv6));
            let resolver = container.resolver().await?;
            let carrier = carrier.insert(Carrier::new(container.clone(), Some(resolver), diverted));
            while let Some((order, host)) = received.recv().await {
                carrier.answer(order, host).await;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            () = end.cancelled() => Ok(()),
            served = serving => served,
        }
    });
    // Before hosts find that it has ended, and look in the file instead.
    let saved = carrier.map_or(Ok(()), |carrier| carrier.take_tally().save(tally));
    // A lookup that hangs is not waited for.
    runtime.shutdown_background();
    served.and(saved)
}

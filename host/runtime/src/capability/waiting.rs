//! `waiting`: one wait for many things.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use sandplug_sandbox::Failure;
use tokio::task::unconstrained;
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, wit::waiting as wit};

/// Makes a future that completes when its source is ready. Dropping that future loses nothing.
pub struct Waitable(Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>);

impl Waitable {
    /// Doesn't keep `source` alive, and is ready once it is gone.
    pub(super) fn on<T, F>(source: &Arc<T>, ready: fn(Arc<T>) -> F) -> Self
    where
        T: Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let source = Arc::downgrade(source);
        Self(Box::new(move || {
            source.upgrade().map_or_else(|| async {}.boxed(), |s| ready(s).boxed())
        }))
    }
}

impl wit::Host for InstanceState {
    async fn wait_any(
        &mut self,
        items: Vec<Resource<Waitable>>,
        wait_millis: u32,
    ) -> HostResult<Vec<u32>> {
        if items.len() > self.gate.limits().handles as usize {
            let message = "the list is longer than `limits.handles`; name each waitable once";
            return Err(Failure::invalid("wait.too-many", message).into());
        }
        let items: Vec<_> =
            items.iter().map(|item| self.table.get(item)).collect::<Result<_, _>>()?;
        let first = async {
            let mut waits: FuturesUnordered<_> = items.iter().map(|item| item.0()).collect();
            match waits.next().await {
                Some(()) => Ok(()),
                None => std::future::pending().await,
            }
        };
        self.gate.wait_up_to(wait_millis, first).await?;

        // Tokio's budget would make a long list look less ready than it is.
        let is_ready = |item: &Waitable| unconstrained(item.0()).now_or_never().is_some();
        Ok((0..).zip(items).filter(|(_, item)| is_ready(item)).map(|(index, _)| index).collect())
    }
}

impl wit::HostWaitable for InstanceState {
    async fn drop(&mut self, waitable: Resource<Waitable>) -> wasmtime::Result<()> {
        self.release(waitable)
    }
}

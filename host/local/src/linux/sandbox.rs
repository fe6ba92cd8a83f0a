//! A handle to one sandbox.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use sandplug_init::conversions::{self, lifetime_millis};
use sandplug_sandbox::{
    Egress, Failure, FailureKind, Files, Interpreter, Labels, Lifecycle, Ports, Processes, Result,
    Sandbox, SandboxInfo, Telemetry, async_trait, check_env, check_labels, interpreter::Kernels,
};

use super::{
    blocking,
    catalog::Catalog,
    durability::sync_life,
    files::LocalFiles,
    life::{Life, now},
    link::Link,
    liveness,
    network::Networking,
    protocol::Request,
    record::Record,
    users,
};
use crate::provider::Settings;

#[derive(Clone)]
pub(super) struct LocalSandbox {
    pub(super) settings: Arc<Settings>,
    pub(super) link: Link,
    pub(super) network: Arc<Networking>,
}

impl LocalSandbox {
    pub(super) fn new(settings: Arc<Settings>, link: Link) -> Self {
        let network = Arc::new(Networking::new(settings.proxy.clone(), link.clone()));
        Self { settings, link, network }
    }
}

#[async_trait]
impl Sandbox for LocalSandbox {
    fn id(&self) -> &str {
        self.link.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        info(&self.link, &self.link.life().await?)
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        let at_millis = now().saturating_add(lifetime_millis(lifetime)?);
        self.link.order(Request::Expire { at_millis }).await?;
        self.link.manage(sync_life).await
    }

    async fn destroy(&self) -> Result<()> {
        let (slot, snapshots) =
            (Arc::clone(&self.link.slot), Catalog::snapshots(&self.settings.home));
        let destroying = blocking(move || {
            let has_layers = Record::read(&slot.path).is_ok_and(|record| !record.layers.is_empty());
            liveness::destroy(&slot)?;
            if has_layers { snapshots.sweep() } else { Ok(()) }
        });
        destroying.await.map_err(|error| {
            let message = format!("cannot destroy sandbox {}: {error}", self.id());
            Failure::new(FailureKind::Failed, "local.destroy", message)
        })
    }

    async fn set_labels(&self, labels: &Labels) -> Result<()> {
        check_labels(labels)?;
        let labels = labels.clone().into_iter().collect();
        let change = self.link.change_record(|record| {
            record.labels = labels;
            Ok(())
        });
        change.await
    }

    async fn update_env(&self, changes: &BTreeMap<String, Option<String>>) -> Result<()> {
        let changes = changes.clone();
        let change = self.link.change_record(|record| {
            let mut env: BTreeMap<_, _> = record.env.drain(..).collect();
            for (name, value) in changes {
                match value {
                    Some(value) => env.insert(name, value),
                    None => env.remove(&name),
                };
            }
            check_env(&env).map(|()| record.env.extend(env))
        });
        change.await
    }

    fn lifecycle(&self) -> Result<&dyn Lifecycle> {
        Ok(self)
    }

    fn egress(&self) -> Result<&dyn Egress> {
        Ok(&*self.network)
    }

    fn ports(&self) -> Result<&dyn Ports> {
        Ok(&*self.network)
    }

    fn telemetry(&self) -> Result<&dyn Telemetry> {
        Ok(self)
    }

    fn processes(&self) -> Result<&dyn Processes> {
        Ok(self)
    }

    fn interpreter(&self) -> Result<Arc<dyn Interpreter>> {
        Ok(Arc::new(Kernels::new(Arc::new(self.clone()))))
    }

    fn desktop(&self) -> Result<Arc<dyn sandplug_sandbox::Desktop>> {
        Ok(Arc::new(sandplug_sandbox::desktop::X11::new(Arc::new(self.clone()))))
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        let link = self.link.clone();
        Ok(Arc::new(match user.filter(|&name| name != "user") {
            Some(name) if link.image()?.is_some_and(|image| image.others.is_some()) => {
                LocalFiles::OtherUser(link, name.into())
            }
            // With one uid, the two users differ in name only.
            Some(name) => users::usual(name).map(|_| LocalFiles::Sandbox(link))?,
            None => LocalFiles::Sandbox(link),
        }))
    }
}

pub(super) fn info(link: &Link, life: &Life) -> Result<SandboxInfo> {
    let record = link.record()?;
    let mut info = conversions::info(link.id(), &record.template, record.created_at_millis, life);
    info.labels = record.labels.into_iter().collect();
    let caps = link.caps()?;
    (info.size.cpus, info.size.memory_mib, info.size.disk_mib) =
        (record.cpus, caps.memory_mib, caps.disk_mib);
    info.public_ports = record.public_ports;
    Ok(info)
}

//! The code interpreter: E2B's own where the template has it, and else one that needs only Python.

mod service;
mod wire;

use std::sync::{Arc, Mutex};

use sandplug_sandbox::{
    Interpreter, PortUrl, Result, SandboxPath, async_trait,
    interpreter::{Context, Kernels, Place, Sink},
};
use tokio::sync::OnceCell;

use self::service::Service;
use crate::E2bSandbox;

pub(crate) const PORT: u16 = 49999;

/// What a handle has learnt, and need not ask again.
#[derive(Default)]
pub(crate) struct ServiceCache {
    has_service: OnceCell<bool>,
    way: Mutex<Option<PortUrl>>,
}

pub(crate) struct Code {
    service: Service,
    kernels: Kernels,
}

impl Code {
    pub(crate) fn new(sandbox: &E2bSandbox) -> Self {
        let kernels = Kernels::new(Arc::new(sandbox.commands().clone()));
        Self { service: Service(sandbox.clone()), kernels }
    }

    async fn chosen(&self) -> Result<&dyn Interpreter> {
        let has_service = &self.service.0.service_cache.has_service;
        let has_service = *has_service.get_or_try_init(|| self.service.is_there()).await?;
        Ok(if has_service { &self.service } else { &self.kernels })
    }
}

#[async_trait]
impl Interpreter for Code {
    async fn create_context(&self, language: &str, cwd: &SandboxPath) -> Result<Context> {
        self.chosen().await?.create_context(language, cwd).await
    }

    async fn contexts(&self) -> Result<Vec<Context>> {
        self.chosen().await?.contexts().await
    }

    async fn restart_context(&self, id: &str) -> Result<()> {
        self.chosen().await?.restart_context(id).await
    }

    async fn remove_context(&self, id: &str) -> Result<()> {
        self.chosen().await?.remove_context(id).await
    }

    async fn execute(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()> {
        self.chosen().await?.execute(place, code, sink).await
    }
}

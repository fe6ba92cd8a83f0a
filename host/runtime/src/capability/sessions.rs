//! `sessions`: commands that share a shell's state.

use sandplug_sandbox::{SandboxPath, SessionSpec, check_env};
use wasmtime::component::Resource;

use super::{Draft, HostResult, InstanceState, wit::sessions as wit};
use crate::gate::SandboxHandle;

pub type SessionDraft = Draft<SessionSpec>;

impl wit::Host for InstanceState {
    async fn open_session(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        options: Resource<SessionDraft>,
    ) -> HostResult<String> {
        let spec = self.take(options)?;
        check_env(&spec.env)?;
        Ok(self.gate.processes().open_session(self.table.get(&sandbox)?, &spec).await?)
    }

    async fn close_session(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        id: String,
    ) -> HostResult<()> {
        Ok(self.gate.processes().close_session(self.table.get(&sandbox)?, &id).await?)
    }
}

impl wit::HostSessionOptions for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<SessionDraft>> {
        self.draft(SessionSpec::default(), 0)
    }

    async fn set_cwd(
        &mut self,
        options: Resource<SessionDraft>,
        path: String,
    ) -> wasmtime::Result<()> {
        self.try_amend(&options, path.len(), |spec| {
            SandboxPath::parse(&path).map(|path| spec.cwd = path)
        })
    }

    async fn set_env(
        &mut self,
        options: Resource<SessionDraft>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + value.len(), |spec| spec.env.extend([(name, value)]))
    }

    async fn drop(&mut self, options: Resource<SessionDraft>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

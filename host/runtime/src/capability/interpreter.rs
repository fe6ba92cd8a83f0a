//! `interpreter`: cells and their contexts.

use std::time::Duration;

use sandplug_sandbox::{
    Failure, Result, SandboxPath,
    interpreter::{
        CellEnd, CellError, CellEvent, CellResult, CellSpec, Context, Execution, PYTHON, Target,
    },
};
use wasmtime::component::Resource;

use super::{Draft, HostResult, InstanceState, millis, waiting::Waitable, wit::interpreter as wit};
use crate::gate::{CellHandle, SandboxHandle};

pub type CellDraft = Draft<CellOptions>;

#[derive(Default)]
pub struct CellOptions {
    code: String,
    language: Option<String>,
    context: Option<String>,
    is_isolated: bool,
    timeout: Option<Duration>,
}

impl CellOptions {
    fn into_spec(self) -> Result<CellSpec> {
        let mut spec = CellSpec::new(self.code);
        spec.timeout = self.timeout;
        spec.target = match (self.context, self.language, self.is_isolated) {
            (Some(id), None, false) => Target::Context(id),
            (None, language, true) => Target::Isolated(language.unwrap_or(PYTHON.into())),
            (None, language, false) => Target::Shared(language.unwrap_or(PYTHON.into())),
            (Some(_), ..) => {
                let message =
                    "a cell that runs in a context cannot also set a language or be isolated";
                return Err(Failure::invalid("cell.invalid", message));
            }
        };
        Ok(spec)
    }
}

impl wit::Host for InstanceState {
    async fn start_cell(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        options: Resource<CellDraft>,
    ) -> HostResult<Resource<CellHandle>> {
        let Draft { value, charge } = self.table.delete(options)?;
        let cell = self
            .gate
            .interpreter()
            .start_cell(self.table.get(&sandbox)?, value?.into_spec()?, charge)
            .await?;
        Ok(self.add(cell)?)
    }

    async fn create_context(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        language: String,
        cwd: Option<String>,
    ) -> HostResult<wit::Context> {
        let cwd = cwd.as_deref().map_or(Ok(SandboxPath::home()), SandboxPath::parse)?;
        let contexts = self
            .gate
            .interpreter()
            .contexts("interpreter.create", self.table.get(&sandbox)?, &language)
            .await?;
        Ok(self.gate.wait(contexts.create_context(&language, &cwd)).await?.into())
    }

    async fn list_contexts(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<Vec<wit::Context>> {
        let contexts = self
            .gate
            .interpreter()
            .contexts("interpreter.list", self.table.get(&sandbox)?, "")
            .await?;
        Ok(self.gate.wait(contexts.contexts()).await?.into_iter().map(Into::into).collect())
    }

    async fn restart_context(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        id: String,
    ) -> HostResult<()> {
        let contexts = self
            .gate
            .interpreter()
            .contexts("interpreter.restart", self.table.get(&sandbox)?, &id)
            .await?;
        Ok(self.gate.wait(contexts.restart_context(&id)).await?)
    }

    async fn remove_context(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        id: String,
    ) -> HostResult<()> {
        let contexts = self
            .gate
            .interpreter()
            .contexts("interpreter.remove", self.table.get(&sandbox)?, &id)
            .await?;
        Ok(self.gate.wait(contexts.remove_context(&id)).await?)
    }
}

impl wit::HostCellOptions for InstanceState {
    async fn new(&mut self, code: String) -> wasmtime::Result<Resource<CellDraft>> {
        let bytes = code.len();
        self.draft(CellOptions { code, ..CellOptions::default() }, bytes)
    }

    async fn set_language(
        &mut self,
        options: Resource<CellDraft>,
        language: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, language.len(), |cell| cell.language = Some(language))
    }

    async fn set_context(
        &mut self,
        options: Resource<CellDraft>,
        id: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, id.len(), |cell| cell.context = Some(id))
    }

    async fn set_isolated(
        &mut self,
        options: Resource<CellDraft>,
        isolated: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |cell| cell.is_isolated = isolated)
    }

    async fn set_timeout_millis(
        &mut self,
        options: Resource<CellDraft>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |cell| cell.timeout = Some(millis(count)))
    }

    async fn drop(&mut self, options: Resource<CellDraft>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

impl wit::HostCell for InstanceState {
    async fn read(
        &mut self,
        cell: Resource<CellHandle>,
        wait_millis: u32,
    ) -> HostResult<Option<wit::CellEvent>> {
        let next = self.table.get(&cell)?.cell.read();
        Ok(self.gate.wait_up_to(wait_millis, next).await?.map(|event| match event {
            CellEvent::Stdout(bytes) => wit::CellEvent::Stdout(bytes.into()),
            CellEvent::Stderr(bytes) => wit::CellEvent::Stderr(bytes.into()),
            CellEvent::Shown(result) => wit::CellEvent::Shown(result.into()),
            CellEvent::Dropped(count) => wit::CellEvent::Dropped(count),
            CellEvent::Ended(end) => wit::CellEvent::Ended(end.into()),
        }))
    }

    async fn finish(&mut self, cell: Resource<CellHandle>) -> HostResult<wit::Execution> {
        let Execution { stdout, stderr, results, dropped_bytes, end, .. } =
            self.gate.wait(self.table.get(&cell)?.cell.finish()).await?;
        let results = results.into_iter().map(Into::into).collect();
        Ok(wit::Execution { stdout, stderr, results, dropped_bytes, end: end.into() })
    }

    async fn interrupt(&mut self, cell: Resource<CellHandle>) -> wasmtime::Result<()> {
        self.table.get(&cell)?.cell.interrupt();
        Ok(())
    }

    async fn subscribe(
        &mut self,
        cell: Resource<CellHandle>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        let cell = &self.table.get(&cell)?.cell;
        self.add(Waitable::on(cell, |cell| async move { cell.readable().await }))
    }

    async fn drop(&mut self, cell: Resource<CellHandle>) -> wasmtime::Result<()> {
        self.release(cell)
    }
}

impl From<Context> for wit::Context {
    fn from(Context { id, language, cwd, .. }: Context) -> Self {
        Self { id, language, cwd }
    }
}

impl From<CellResult> for wit::CellResult {
    fn from(CellResult { is_main, formats, .. }: CellResult) -> Self {
        Self { is_main, formats: formats.into_iter().map(|(name, it)| (name, it.into())).collect() }
    }
}

impl From<CellEnd> for wit::CellEnd {
    fn from(CellEnd { error, interrupted, timed_out, state_lost, .. }: CellEnd) -> Self {
        let exception = error.map(|CellError { name, message, traceback, .. }| wit::CellError {
            name,
            message,
            traceback,
        });
        Self { exception, interrupted, timed_out, state_lost }
    }
}

//! The code interpreter: Daytona's own, or ours for Python where Daytona's kernel cannot start.
//!
//! Daytona installs its kernel at first use, which fails in a sandbox with no network.

use std::sync::Arc;

use sandplug_sandbox::{
    Failure, FailureKind, Interpreter, Result, SandboxPath, async_trait,
    interpreter::{Cell, CellSpec, Context, Kernels, PYTHON, Place, Sink, Target},
};

use crate::{
    DaytonaProcesses,
    processes::{NO_KERNEL, shared_context},
};

/// Starts the id of a context in a kernel of ours.
const OURS: &str = "own-";

pub(crate) struct Cells {
    daytonas: DaytonaProcesses,
    ours: Kernels,
}

impl Cells {
    pub(crate) fn new(processes: &DaytonaProcesses) -> Self {
        Self { daytonas: processes.clone(), ours: Kernels::new(Arc::new(processes.clone())) }
    }

    /// Who has a context, and its id there.
    fn keeper<'a>(&self, id: &'a str) -> (&dyn Interpreter, &'a str) {
        match id.strip_prefix(OURS) {
            Some(id) => (&self.ours, id),
            None => (&self.daytonas, id),
        }
    }

    async fn our_contexts(&self) -> Result<Vec<Context>> {
        match self.ours.contexts().await {
            // The image has no Python of its own.
            Err(failure) if failure.kind() == FailureKind::Unsupported => Ok(Vec::new()),
            listed => Ok(listed?.into_iter().map(marked).collect()),
        }
    }

    /// Only a cell shows whether the kernel starts.
    async fn create_in_daytona(&self, cwd: &SandboxPath) -> Result<Context> {
        let context = self.daytonas.create_context(PYTHON, cwd).await?;
        let probe = CellSpec::new("").target(Target::Context(context.id.clone()));
        if let Err(failure) = Cell::start(Arc::new(self.daytonas.clone()), probe).finish().await {
            return self.daytonas.remove_context(&context.id).await.and(Err(failure));
        }
        Ok(context)
    }

    /// Stays with whoever has the shared context, since its variables are there.
    async fn execute_shared(&self, code: &str, sink: &Sink) -> Result<()> {
        let (place, id) = (Place::Shared(PYTHON), shared_context(PYTHON));
        let has_run = self.daytonas.contexts().await?.iter().any(|context| context.id == id);
        if has_run || self.our_contexts().await?.is_empty() {
            match self.daytonas.execute(place, code, sink).await {
                Err(failure) if has_no_kernel(&failure) => {
                    self.daytonas.remove_context(&id).await?;
                }
                executed => return executed,
            }
        }
        self.ours.execute(place, code, sink).await
    }
}

#[async_trait]
impl Interpreter for Cells {
    async fn create_context(&self, language: &str, cwd: &SandboxPath) -> Result<Context> {
        if language != PYTHON {
            return self.daytonas.create_context(language, cwd).await;
        }
        match self.create_in_daytona(cwd).await {
            Err(failure) if has_no_kernel(&failure) => {
                self.ours.create_context(PYTHON, cwd).await.map(marked)
            }
            created => created,
        }
    }

    async fn contexts(&self) -> Result<Vec<Context>> {
        Ok([self.daytonas.contexts().await?, self.our_contexts().await?].concat())
    }

    async fn restart_context(&self, id: &str) -> Result<()> {
        let (keeper, id) = self.keeper(id);
        keeper.restart_context(id).await
    }

    async fn remove_context(&self, id: &str) -> Result<()> {
        let (keeper, id) = self.keeper(id);
        keeper.remove_context(id).await
    }

    async fn execute(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()> {
        match place {
            Place::Shared(PYTHON) => self.execute_shared(code, sink).await,
            Place::Shared(_) => self.daytonas.execute(place, code, sink).await,
            Place::Context(id) => {
                let (keeper, id) = self.keeper(id);
                keeper.execute(Place::Context(id), code, sink).await
            }
        }
    }
}

fn marked(context: Context) -> Context {
    Context::new(format!("{OURS}{}", context.id), context.language, context.cwd)
}

fn has_no_kernel(failure: &Failure) -> bool {
    failure.code() == NO_KERNEL
}

//! The wasm half of an instance. A trap discards it, and a new one takes its place.

use std::sync::Arc;

use rustc_demangle::demangle;
use sandplug_sandbox::{Failure, FailureKind};
use wasmtime::{
    PoolConcurrencyLimitError, Store, UpdateDeadline, WasmBacktrace, component::ResourceTableError,
};

use super::Code;
#[cfg(feature = "compiler")]
use crate::recording::{Exit, Interceptor, Recorder};
use crate::{
    Limits,
    audit::Outcome,
    capability::{self, InstanceState, PluginPre},
    gate::Gate,
    json,
    limits::{limit_exceeded, within_cpu_time},
    pool::Slots,
    report::Reporter,
};

const MAX_TRACE_FRAMES: usize = 20;

/// Why a guest can't go on.
pub(crate) struct Trap {
    pub(crate) cause: Failure,
    pub(crate) trace: String,
}

pub(crate) struct Guest {
    code: Arc<Code>,
    gate: Arc<Gate>,
    reporter: Arc<Reporter>,
    /// Taken for the length of a call, so that a trap or a dropped future leaves none.
    running: Option<Running>,
    #[cfg(feature = "compiler")]
    pub(crate) interceptor: Option<Interceptor>,
}

struct Running {
    store: Store<InstanceState>,
    exports: capability::Plugin,
    /// After the store, so that they are free only when it has let go of them.
    _slots: Option<Slots>,
}

enum Export<'a> {
    /// Instantiation alone, which can run guest code too.
    None,
    Describe,
    Call {
        tool: &'a str,
        input: &'a str,
    },
}

impl Guest {
    pub(crate) fn new(code: Arc<Code>, gate: Arc<Gate>, reporter: Arc<Reporter>) -> Self {
        Self {
            code,
            gate,
            reporter,
            running: None,
            #[cfg(feature = "compiler")]
            interceptor: None,
        }
    }

    pub(crate) async fn start(&mut self) -> Result<(), Trap> {
        self.enter(Export::None).await.map(drop)
    }

    pub(crate) async fn describe(&mut self) -> Result<String, Trap> {
        Ok(self.enter(Export::Describe).await?.unwrap_or_default())
    }

    pub(crate) async fn call(
        &mut self,
        tool: &str,
        input: &str,
    ) -> Result<Result<String, Failure>, Trap> {
        self.enter(Export::Call { tool, input }).await
    }

    async fn enter(&mut self, export: Export<'_>) -> Result<Result<String, Failure>, Trap> {
        #[cfg(feature = "compiler")]
        if let Some(recorder) = self.interceptor.as_ref().and_then(Interceptor::recorder) {
            return Box::pin(self.run_recorded(export, &recorder)).await;
        }
        self.run(export).await
    }

    async fn run(&mut self, export: Export<'_>) -> Result<Result<String, Failure>, Trap> {
        let (gate, code) = (Arc::clone(&self.gate), Arc::clone(&self.code));
        let (limits, _ticking) = (gate.limits(), code.host.0.ticker.keep_going());
        self.reporter.begin_call(limits.log);

        let running = self.running.take();
        let entered = within_cpu_time(limits.cpu_time, async {
            let mut running = match running {
                Some(running) => running,
                // On the heap, so that a call on a live instance does not pay for its size.
                None => Box::pin(self.instantiate()).await?,
            };
            let Running { store, exports, .. } = &mut running;
            store.set_epoch_deadline(1);
            let tools = exports.sandplug_host_tools();
            let returned = match export {
                Export::None => Ok(String::new()),
                Export::Describe => Ok(tools.call_describe(store).await?),
                Export::Call { tool, input } => {
                    tools.call_call(store, tool, input).await?.map_err(Failure::from)
                }
            };
            Ok((running, returned))
        });
        let entered = entered.await;
        if entered.as_ref().err().is_none_or(wasmtime::Error::is::<wasmtime::Trap>) {
            // It ended in its own code, and so after its last host function.
            gate.trail().end_open(|| Outcome::Ok);
        }
        self.reporter.end_call();
        let (running, returned) =
            entered.map_err(|error| explain(&error, limits, &self.reporter))?;
        self.running = Some(running);
        Ok(returned.map_err(|failure| self.gate.trail().redactor.failure(&failure)))
    }

    /// Takes `&mut` only because a store is not `Sync`.
    async fn instantiate(&mut self) -> wasmtime::Result<Running> {
        let (pre, slots) = self.code.place(self.gate.limits()).await?;
        let state = InstanceState::new(Arc::clone(&self.gate), Arc::clone(&self.reporter));
        #[cfg(feature = "compiler")]
        if let Some(interceptor) = &self.interceptor {
            // The host's functions get a state of their own, with the same budget for memory.
            let mut for_host =
                InstanceState::new(Arc::clone(&self.gate), Arc::clone(&self.reporter));
            for_host.memory = state.memory.clone();
            let pre = Box::pin(interceptor.link(pre, for_host)).await?;
            return instantiate(&pre, state, slots).await;
        }
        instantiate(pre, state, slots).await
    }
}

#[cfg(feature = "compiler")]
impl Guest {
    async fn run_recorded(
        &mut self,
        export: Export<'_>,
        recorder: &Recorder,
    ) -> Result<Result<String, Failure>, Trap> {
        match export {
            Export::Call { tool, input } => recorder.call(tool, input),
            Export::None | Export::Describe => recorder.call("", ""),
        }
        let outcome = self.run(export).await;
        recorder.exit(exit_of(&outcome));
        outcome
    }

    /// An empty name stands for the instance's start.
    pub(crate) async fn replay(&mut self, tool: &str, input: &str) -> Exit {
        exit_of(
            &self
                .run(if tool.is_empty() { Export::None } else { Export::Call { tool, input } })
                .await,
        )
    }

    /// As after a trap.
    pub(crate) fn reset(&mut self) {
        self.running = None;
    }

    pub(crate) fn record_end(&self, error: Option<&crate::Error>) {
        self.interceptor.iter().filter_map(Interceptor::recorder).for_each(|it| it.end(error));
    }
}

#[cfg(feature = "compiler")]
fn exit_of(outcome: &Result<Result<String, Failure>, Trap>) -> Exit {
    match outcome {
        Ok(returned) => Exit::Returned(returned.clone()),
        Err(trap) if trap.cause.code() == "limit.cpu-time" => Exit::Interrupted,
        Err(trap) => Exit::Trapped(trap.cause.clone()),
    }
}

async fn instantiate(
    pre: &PluginPre<InstanceState>,
    state: InstanceState,
    slots: Option<Slots>,
) -> wasmtime::Result<Running> {
    let mut store = Store::new(pre.engine(), state);
    store.limiter(|state| &mut state.memory);
    // With room to spare, so that a result a little too long is a failure and not a trap.
    store.set_hostcall_fuel(2 * json::MAX_BYTES);
    store.set_epoch_deadline(1);
    // Tokio's own yield lets timers and I/O run too, where a plain wake would not.
    store.epoch_deadline_callback(|store| {
        store.data().note_guest_ran();
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    let exports = pre.instantiate_async(&mut store).await?;
    Ok(Running { store, exports, _slots: slots })
}

fn explain(error: &wasmtime::Error, limits: &Limits, reporter: &Reporter) -> Trap {
    let broken_limit = match error.downcast_ref() {
        Some(ResourceTableError::Full) => Some(limit_exceeded("handles", limits.handles)),
        _ if error.is::<PoolConcurrencyLimitError>() => Some(Failure::new(
            FailureKind::Limit,
            "limit.pool",
            "the host's pool is full; close an instance, or build the host with a larger pool",
        )),
        _ => error.downcast_ref::<Failure>().cloned(),
    };
    if let Some(cause) = broken_limit {
        return Trap { cause, trace: String::new() };
    }

    let (code, message) = match error.downcast_ref() {
        Some(wasmtime::Trap::StackOverflow) => ("limit.stack", "overflowed its stack".into()),
        Some(wasmtime::Trap::UnreachableCodeReached) => ("plugin.crashed", "crashed".into()),
        _ => ("plugin.crashed", format!("crashed: {:.500}", error.root_cause().to_string())),
    };
    let kind = if code == "limit.stack" { FailureKind::Limit } else { FailureKind::Failed };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let frames = frames.iter().filter_map(|frame| frame.func_name()).take(MAX_TRACE_FRAMES);
    let mut lines = vec![reporter.stderr_tail()];
    lines.extend(frames.map(|name| format!("  at {:.200}", format!("{:#}", demangle(name)))));
    let trace = lines.join("\n").trim_start_matches('\n').into();
    Trap { cause: Failure::new(kind, code, format!("the plugin {message}")), trace }
}

//! The gate for the code interpreter, which runs code as commands do.

use std::sync::Arc;

use sandplug_sandbox::{
    Interpreter, Result,
    interpreter::{Cell, CellEnd, CellSpec, Target},
};
use serde_json::json;

use super::{SandboxHandle, StreamSlot, views::InterpreterGate};
use crate::{
    audit::{Outcome, Watch},
    limits::Charge,
    lock,
    policy::Need,
};

/// A cell. Dropping it interrupts it.
pub struct CellHandle {
    pub(crate) cell: Arc<Cell>,
    _watch: Option<Watch>,
    _slot: Arc<StreamSlot>,
}

impl InterpreterGate<'_> {
    /// The interpreter, for an action on its contexts.
    pub(crate) async fn contexts(
        self,
        action: &'static str,
        sandbox: &SandboxHandle,
        target: &str,
    ) -> Result<Arc<dyn Interpreter>> {
        self.gate.admit(action, Need::Processes, Some(sandbox.id()), &target).await?;
        sandbox.0.interpreter()
    }

    /// `charge` is for the code, which the host holds until the cell has ended.
    pub(crate) async fn start_cell(
        self,
        sandbox: &SandboxHandle,
        mut spec: CellSpec,
        charge: Charge,
    ) -> Result<CellHandle> {
        let target = match &spec.target {
            Target::Context(id) => format!("context {id}"),
            Target::Shared(language) => language.clone(),
            Target::Isolated(language) => format!("{language}, isolated"),
            _ => String::new(),
        };
        let (decision, arguments) =
            (self.gate.decide(Need::Processes), || json!({ "code": spec.code }));
        self.gate
            .conclude_with("interpreter.run", decision, Some(sandbox.id()), &target, arguments)
            .await?;
        // A cell that was dropped still counts until it has stopped.
        let slot = Arc::new(self.gate.stream_slot()?);
        self.gate.live_call()?;
        spec.max_output = self.gate.processes().max_output();
        let guard = (Arc::clone(&slot), charge);
        let cell = Arc::new(Cell::start_holding(sandbox.0.interpreter()?, spec, guard));
        let watch = self.gate.trail().take("interpreter.run").map(|action| {
            let cell = Arc::clone(&cell);
            action.watch(async move { outcome_of(&cell.wait().await) })
        });
        let cells = &mut lock(&self.gate.call).cells;
        cells.retain(|cell| cell.strong_count() > 0);
        cells.push(Arc::downgrade(&cell));
        Ok(CellHandle { cell, _watch: watch, _slot: slot })
    }
}

/// An exception's name and text are the cell's own, so they stay out of the trail.
fn outcome_of(end: &Result<CellEnd>) -> Outcome {
    let code = match end {
        Ok(end) if end.timed_out => "cell.timeout",
        Ok(end) if end.interrupted => "cell.interrupted",
        Ok(end) if end.state_lost => "cell.state-lost",
        Ok(end) if end.error.is_some() => "cell.exception",
        _ => return Outcome::of(end),
    };
    Outcome::Failed(code.into())
}

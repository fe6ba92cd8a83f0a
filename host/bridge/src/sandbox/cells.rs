//! Cells of code that share their variables.

use std::time::Duration;

use sandplug::sandbox::{
    Bytes, Sandbox, SandboxPath,
    interpreter::{Cell, CellSpec, Execution, PYTHON, Target},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::event::{Answer, Fault, Outcome};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Operation {
    /// Its contents are stdout, stderr, and then each format of each result, in order.
    Run {
        code: String,
        language: Option<String>,
        context: Option<String>,
        timeout_ms: Option<u64>,
    },
    /// Gives its id.
    CreateContext {
        language: Option<String>,
        cwd: Option<String>,
    },
    RemoveContext {
        id: String,
    },
}

pub(super) async fn perform(sandbox: &dyn Sandbox, operation: Operation) -> Outcome {
    let interpreter = sandbox.interpreter()?;
    Ok(match operation {
        Operation::Run { language: Some(_), context: Some(_), .. } => {
            return Err(Fault::usage(
                "give `language` or `context`, not both: a context has its own language",
            ));
        }
        Operation::Run { code, language, context, timeout_ms } => {
            let mut spec = CellSpec::new(code);
            let target = context.map(Target::Context).or(language.map(Target::Shared));
            (spec.target, spec.timeout) =
                (target.unwrap_or(spec.target), timeout_ms.map(Duration::from_millis));
            // Dropping a cell interrupts it.
            describe(Cell::start(interpreter, spec).finish().await?)
        }
        Operation::CreateContext { language, cwd } => {
            let cwd = cwd.map_or_else(|| Ok(SandboxPath::home()), |cwd| cwd.parse())?;
            let context =
                interpreter.create_context(language.as_deref().unwrap_or(PYTHON), &cwd).await?;
            json!(context.id).into()
        }
        Operation::RemoveContext { id } => interpreter.remove_context(&id).await?.into(),
    })
}

fn describe(execution: Execution) -> Answer {
    let end = &execution.end;
    let error = end.error.as_ref();
    let results = execution.results.iter();
    let value = json!({
        "text": execution.text(),
        "results": results.map(|it| it.formats.keys().cloned().collect::<Value>()).collect::<Value>(),
        "error": error.map(|it| json!({ "name": it.name, "message": it.message, "traceback": it.traceback })),
        "timedOut": end.timed_out,
        "stateLost": end.state_lost,
        "droppedBytes": execution.dropped_bytes,
    });
    let formats = execution.results.into_iter().flat_map(|result| result.formats.into_values());
    let streams = [execution.stdout, execution.stderr].map(Bytes::from);
    Answer::with_contents(value, streams.into_iter().chain(formats))
}

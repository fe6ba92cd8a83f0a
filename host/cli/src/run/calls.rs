//! Many calls on one instance, a line each.

use sandplug::{Instance, sandbox::Failure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    console::Console,
    input::{self, Source},
};
use crate::{
    exit::{Result, failure_of},
    print,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"{"tool": ..., "input": ...}"#)]
struct Call {
    tool: String,
    #[serde(default = "no_input")]
    input: Value,
}

fn no_input() -> Value {
    Map::new().into()
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer {
    Ok(Value),
    Error(Failure),
}

/// A bad line is answered like any failure, so that it does not cost the caller the instance.
pub(super) async fn answer_all(
    mut source: Source,
    instance: &mut Instance,
    console: &Console,
) -> Result {
    while let Some((number, line)) = source.next_line().await? {
        let call = input::parse(line.strip_suffix(b"\n").unwrap_or(&line));
        drop(line);
        let answer = match call {
            Ok(Call { tool, input }) => match instance.call(&tool, input).await {
                Ok(result) => Answer::Ok(result),
                Err(error) => Answer::Error(failure_of(&error)),
            },
            Err(reason) => {
                // The parser saw this line alone.
                let reason = reason.replace(" at line 1 column ", " at column ");
                let message = format!("line {number} {reason}; write one call on each line");
                Answer::Error(Failure::invalid("call.invalid", message))
            }
        };
        console.flush().await;
        print::json_line(&answer).await?;
    }
    Ok(())
}

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use sandplug::sandbox::{Failure, FailureKind};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::rig::{Rig, Steps, assert_says};

fn call(name: &str, input: &str) -> Value {
    json!({ "do": "call", "name": name, "text": input })
}

#[tokio::test]
async fn each_function_is_a_grant() -> Result<()> {
    let (rig, seen) = (Rig::new().await?, Arc::new(Mutex::new(Vec::new())));
    let noting = || {
        let seen = Arc::clone(&seen);
        move |input: Value| {
            seen.lock().unwrap().push(input.clone());
            ready(Ok(json!([input])))
        }
    };
    let start = rig.start("[functions]\nallow = ['open', 'absent']");
    let mut instance = start.function("open", noting()).function("closed", noting()).await?;
    assert_eq!(instance.step(json!({ "do": "functions" })).await?, json!(["open"]));
    assert_eq!(instance.step(call("open", r#""hunter2""#)).await?, r#"["hunter2"]"#);

    assert_says(&instance.refused(call("closed", "1")).await, "policy.functions.allow", "closed");
    instance.assert_fails(call("absent", "1"), "function.not-found").await;
    instance.assert_fails(call("open", "{"), "function.input").await;
    instance.assert_fails(call("open", &"[".repeat(100_000)), "function.input").await;
    assert_eq!(*seen.lock().unwrap(), ["hunter2"]);
    let told = rig.all_that_was_told();
    assert!(told.contains("functions.call") && !told.contains("hunter2"), "{told}");
    Ok(())
}

#[tokio::test]
async fn a_failure_a_crash_or_a_cancel_leaves_the_instance_working() -> Result<()> {
    let (rig, began) = (Rig::new().await?, Arc::new(Notify::new()));
    let notify = Arc::clone(&began);
    let model = move |input: Value| {
        let notify = Arc::clone(&notify);
        async move {
            match input.as_u64().unwrap() {
                1 => Err(Failure::new(FailureKind::Limit, "model.quota", "hunter2 is spent")),
                2 => {
                    notify.notify_one();
                    pending().await
                }
                _ => Ok(json!({ "key": "hunter2" })),
            }
        }
    };
    let start = rig.start("[functions]\nallow = ['model']").secret("key", "hunter2");
    let mut instance = start.function("model", model).await?;

    assert_says(&instance.refused(call("model", "1")).await, "model.quota", "[redacted] is spent");
    instance.assert_fails(call("model", "null"), "function.failed").await;
    let cancelled = instance.call_until("steps", json!([call("model", "2")]), began.notified());
    assert_eq!(cancelled.await.unwrap_err().code(), "call.cancelled");
    assert_eq!(instance.step(call("model", "3")).await?, r#"{"key":"[redacted]"}"#);
    Ok(())
}

//! The embedder's own code, which an instance calls: its functions, and its approver.

use std::{collections::BTreeMap, panic::AssertUnwindSafe};

use futures::{FutureExt, future::BoxFuture};
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::Serialize;
use serde_json::Value;

/// Something that the policy has allowed, and that has not happened yet.
///
/// Its text is the plugin's, with known secrets redacted: escape it to show it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Action {
    /// As in the audit trail, such as `processes.start`.
    pub name: &'static str,
    /// In which sandbox.
    pub sandbox: Option<String>,
    /// The path, command, URL or name, as in the audit trail but whole.
    pub target: String,
    /// What else it was given, such as a command's input or a cell's code. Null if that is all.
    pub arguments: Value,
}

#[derive(Default)]
pub(crate) struct Callbacks {
    pub(crate) functions: BTreeMap<String, Callback<Value, Result<Value>>>,
    pub(crate) approver: Option<Callback<Action, Result<(), String>>>,
}

pub(crate) struct Callback<I, O>(Box<dyn Fn(I) -> BoxFuture<'static, O> + Send + Sync>);

impl<I, O> Callback<I, O> {
    pub(crate) fn new<F>(callback: impl Fn(I) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = O> + Send + 'static,
    {
        Self(Box::new(move |input| callback(input).boxed()))
    }

    /// None if it panics, which must not take the instance's clean-up with it.
    async fn run(&self, input: I) -> Option<O> {
        AssertUnwindSafe(async { self.0(input).await }).catch_unwind().await.ok()
    }
}

impl Callback<Value, Result<Value>> {
    pub(crate) async fn call(&self, input: Value) -> Result<Value> {
        self.run(input).await.unwrap_or_else(|| {
            Err(Failure::new(FailureKind::Failed, "function.failed", "the function crashed"))
        })
    }
}

impl Callback<Action, Result<(), String>> {
    pub(crate) async fn ask(&self, action: Action) -> Result<()> {
        let name = action.name;
        let verdict =
            self.run(action).await.unwrap_or_else(|| Err("the approval callback crashed".into()));
        verdict.map_err(|reason| {
            let message = format!("`{name}` was not approved: {reason}");
            Failure::new(FailureKind::Denied, "approval.refused", message)
        })
    }
}

//! The one sandbox that the tools share.

use std::cell::RefCell;

use sandplug_guest::{Failure, FailureKind, Result, Sandbox, tool};

use crate::terminals::Terminals;

thread_local! {
    static WORKSPACE: RefCell<Option<Workspace>> = const { RefCell::new(None) };
}

pub(crate) struct Workspace {
    pub(crate) sandbox: Sandbox,
    pub(crate) terminals: Terminals,
}

/// Runs a job in the workspace, which the first job creates.
///
/// One that has gone is not replaced, or the caller would work on among files that are not there.
pub(crate) fn with<T>(job: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
    WORKSPACE.with_borrow_mut(|slot| {
        let workspace = match slot {
            Some(workspace) => workspace,
            None => slot
                .insert(Workspace { sandbox: Sandbox::create()?, terminals: Terminals::default() }),
        };
        job(workspace).map_err(|error| advise(error.into()).into())
    })
}

fn advise(failure: Failure) -> Failure {
    if failure.kind() != FailureKind::Gone {
        return failure;
    }
    let message = "the sandbox has expired or was destroyed, and its files and terminals are \
                   lost; call `reset` to go on in an empty one";
    Failure::new(failure.kind(), failure.code(), message)
}

/// Destroys the sandbox with all of its files, processes and terminals, for good.
///
/// The next tool starts in an empty one. Use this once a tool has said that the sandbox is gone.
#[tool]
pub(crate) fn reset() -> Result<()> {
    WORKSPACE.with_borrow_mut(|slot| {
        if let Some(workspace) = slot {
            workspace.sandbox.destroy()?;
        }
        *slot = None;
        Ok(())
    })
}

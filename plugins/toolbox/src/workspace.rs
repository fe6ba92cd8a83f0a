//! The sandbox that a tool works in: the instance's own, a lent one, or one kept under a key.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use model_tools::ResultSize;
use sandplug_guest::{
    Claim, Expiry, Failure, FailureKind, Level, Result, Sandbox, SandboxOptions, Timers, json, log,
};

use crate::settings::Settings;

/// A checkpoint's snapshot has the key in its name, which can be 128 bytes in all.
const MAX_KEY_BYTES: usize = 100;
/// Each takes one of `limits.handles`.
const MAX_RECENT: usize = 16;
const TURNED_AWAY: [&str; 3] = ["sandbox.busy", "sandbox.gone", "sandbox.not-running"];

thread_local! {
    static OWN: RefCell<Option<Sandbox>> = const { RefCell::new(None) };
    /// Only `pause` pauses it, so the other tools can save themselves asking the provider.
    static OWN_MAY_BE_PAUSED: Cell<bool> = const { Cell::new(false) };
    /// The kept workspaces that were used last, by key. Any may have been paused or replaced since.
    static RECENT: RefCell<VecDeque<(String, Sandbox)>> = const { RefCell::new(VecDeque::new()) };
}

/// A kept workspace's key.
#[json]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub(crate) struct Key(String);

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        if (1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains(char::is_control) {
            return Ok(Self(key));
        }
        Err(format!("`workspace` must be 1 to {MAX_KEY_BYTES} bytes, with no control characters"))
    }
}

/// Runs a job in a workspace's sandbox, once that exists and runs.
///
/// One that has gone is not replaced, or the caller would work on among files that are not there.
pub(crate) fn with<T>(key: Option<Key>, job: impl FnOnce(&Sandbox) -> Result<T>) -> Result<T> {
    let workspace = Workspace::claim(key)?;
    let (sandbox, origin) = (workspace.running(), workspace.origin());
    // Others may use a kept workspace while the job runs.
    drop(workspace);
    ResultSize::as_set()?.bound_failure(origin.advise(sandbox.and_then(|sandbox| job(&sandbox))))
}

/// Like [`with`], with no request before the job's own while a kept workspace runs.
///
/// `begin` is called again if the sandbox turns it away, so it must then have changed nothing.
pub(crate) fn begin_with<B, T>(
    key: Option<Key>,
    begin: impl Fn(&Sandbox) -> Result<B>,
    finish: impl FnOnce(&Sandbox, B) -> Result<T>,
) -> Result<T> {
    let key = key.map_or_else(default_key, |key| Ok(Some(key)))?;
    if let Some(sandbox) = key.as_ref().and_then(|Key(key)| recent(key)) {
        match begin(&sandbox).map_err(Failure::from) {
            Err(failure) if TURNED_AWAY.contains(&failure.code()) => {}
            first => {
                let outcome = first.map_err(Into::into).and_then(|first| finish(&sandbox, first));
                return ResultSize::as_set()?.bound_failure(Origin::Kept.advise(outcome));
            }
        }
    }
    with(key, |sandbox| finish(sandbox, begin(sandbox)?))
}

/// Like [`begin_with`], for a job that changes nothing.
pub(crate) fn read<T>(key: Option<Key>, job: impl Fn(&Sandbox) -> Result<T>) -> Result<T> {
    begin_with(key, job, |_, found| Ok(found))
}

fn recent(key: &str) -> Option<Sandbox> {
    RECENT.with_borrow(|all| all.iter().find(|it| it.0 == key).map(|it| it.1.clone()))
}

fn note_recent(key: &str, sandbox: &Sandbox) {
    RECENT.with_borrow_mut(|all| {
        all.retain(|it| it.0 != key);
        all.push_front((key.into(), sandbox.clone()));
        all.truncate(MAX_RECENT);
    });
}

/// Like [`with`], for a job that changes a file and must not overlap with another that does.
pub(crate) fn alone<T>(key: Option<Key>, job: impl FnOnce(&Sandbox) -> Result<T>) -> Result<T> {
    manage(key, |workspace| {
        let _turn = match workspace {
            // Without `[kept]` in the policy there is nothing to take turns by.
            Workspace::Lent(sandbox) => match Claim::new(&format!("lent {}", sandbox.id())) {
                Err(failure) if failure.kind() == FailureKind::Denied => None,
                claim => Some(claim?),
            },
            Workspace::Own | Workspace::Kept { .. } => None,
        };
        job(&workspace.running()?)
    })
}

/// Runs a job on a workspace itself, which nobody else can open or change meanwhile.
pub(crate) fn manage<T>(key: Option<Key>, job: impl FnOnce(&Workspace) -> Result<T>) -> Result<T> {
    let workspace = Workspace::claim(key)?;
    ResultSize::as_set()?.bound_failure(workspace.origin().advise(job(&workspace)))
}

pub(crate) enum Workspace {
    Own,
    Lent(Sandbox),
    /// Looked up anew, since another process may have replaced its sandbox.
    Kept {
        key: String,
        claim: Claim,
    },
}

impl Workspace {
    fn claim(key: Option<Key>) -> Result<Self> {
        Ok(match key.map_or_else(default_key, |key| Ok(Some(key)))? {
            Some(Key(key)) => Self::Kept { claim: Claim::new(&key)?, key },
            None if OWN.with_borrow(Option::is_some) => Self::Own,
            None => Sandbox::lent("workspace")?.map_or(Self::Own, Self::Lent),
        })
    }

    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Self::Kept { key, .. } => Some(key),
            Self::Own | Self::Lent(_) => None,
        }
    }

    /// Fails if it is lent, for a tool that would `act` on it.
    pub(crate) fn refuse_if_lent(&self, act: &str) -> Result<(), Failure> {
        let Self::Lent(_) = self else { return Ok(()) };
        let message =
            format!("cannot {act} a lent sandbox; pass a `workspace` key to use another sandbox");
        Err(Failure::new(FailureKind::Denied, "sandbox.lent", message))
    }

    /// Its sandbox, which is created at first use.
    fn sandbox(&self) -> Result<Sandbox> {
        let existing = match self {
            Self::Own => OWN.with_borrow(Clone::clone),
            Self::Lent(sandbox) => Some(sandbox.clone()),
            Self::Kept { claim, .. } => claim.existing()?,
        };
        if let Some(sandbox) = existing {
            return Ok(sandbox);
        }
        let template = Settings::read()?.template;
        self.replace(
            template.into_iter().fold(Sandbox::options(), SandboxOptions::template),
            |_| Ok(()),
        )
    }

    pub(crate) fn running(&self) -> Result<Sandbox> {
        match self {
            Self::Own if !OWN_MAY_BE_PAUSED.get() => self.sandbox(),
            _ => self.resume(),
        }
    }

    pub(crate) fn pause(&self) -> Result<()> {
        let sandbox = self.sandbox()?;
        if let Self::Own = self {
            // First, since a pause that fails or is cancelled may still happen.
            OWN_MAY_BE_PAUSED.set(true);
        }
        Ok(sandbox.pause()?)
    }

    /// Only its lender can resume a lent sandbox, so that one is left as it is.
    pub(crate) fn resume(&self) -> Result<Sandbox> {
        let sandbox = self.sandbox()?;
        match self {
            Self::Own => sandbox.resume().map(|()| OWN_MAY_BE_PAUSED.set(false))?,
            Self::Lent(_) => {}
            Self::Kept { key, .. } => sandbox.resume().map(|()| note_recent(key, &sandbox))?,
        }
        Ok(sandbox)
    }

    /// Gives it a new sandbox. The old one is destroyed only once the new one has its place.
    ///
    /// `prepare` gets the new one first.
    pub(crate) fn replace(
        &self,
        options: SandboxOptions,
        prepare: impl Fn(&Sandbox) -> Result<(), Failure>,
    ) -> Result<Sandbox> {
        let create = |options: SandboxOptions| {
            let new = options.create()?;
            prepare(&new).inspect_err(|_| discard(&new)).and(Ok(new))
        };
        self.refuse_if_lent("replace")?;
        let Self::Kept { claim, .. } = self else {
            let new = create(options.disposable(true))?;
            OWN.replace(Some(new.clone())).inspect(discard);
            return Ok(new);
        };
        let new = create(options.timers(Timers::new().on_timeout(Expiry::Pause)))?;
        claim.keep(&new).inspect_err(|failure| {
            // The store may yet record it. The host finds out before it destroys it.
            if failure.kind() == FailureKind::Unavailable {
                return;
            }
            // If it was kept all the same, it is now all that the workspace has.
            let is_spare = match claim.existing() {
                Ok(kept) => kept.is_none_or(|kept| kept.id() != new.id()),
                Err(failure) => failure.kind() == FailureKind::Gone,
            };
            if is_spare {
                discard(&new);
            }
        })?;
        Ok(new)
    }

    /// Destroys its sandbox, so that the next tool creates another.
    pub(crate) fn empty(&self) -> Result<()> {
        self.refuse_if_lent("reset")?;
        if let Self::Kept { claim, .. } = self {
            return Ok(claim.forget()?);
        }
        OWN.with_borrow(|own| own.iter().try_for_each(Sandbox::destroy))?;
        OWN.set(None);
        Ok(())
    }

    fn origin(&self) -> Origin {
        match self {
            Self::Own => Origin::Own,
            Self::Lent(_) => Origin::Lent,
            Self::Kept { .. } => Origin::Kept,
        }
    }
}

fn default_key() -> Result<Option<Key>, Failure> {
    let Some(key) = Settings::read()?.workspace else { return Ok(None) };
    let unfit = |message| Failure::invalid("plugin.settings", message);
    if Sandbox::lent("workspace")?.is_some() {
        return Err(unfit(
            "`workspace` is both a setting and a lent sandbox; the user must remove one".into(),
        ));
    }
    Key::try_from(key).map(Some).map_err(unfit)
}

/// Destroys a sandbox that no workspace uses. If that fails, it still ends with the instance.
fn discard(sandbox: &Sandbox) {
    if let Err(failure) = sandbox.destroy() {
        log(Level::Warn, format!("cannot destroy a sandbox that is no longer used: {failure}"));
    }
}

#[derive(Clone, Copy)]
enum Origin {
    Own,
    Lent,
    Kept,
}

impl Origin {
    /// Words a failure of the sandbox itself so that it names the tool that helps.
    fn advise<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(Failure::from).map_err(|failure| {
            let message = match (self, failure.code()) {
                (Self::Own, "sandbox.gone") | (Self::Kept, "sandbox.lost") => {
                    "the sandbox has expired or was destroyed, and its files and terminals are \
                     lost; `rollback` to a checkpoint, or call `reset` to go on in an empty one"
                }
                // After another process's rollback, a reset would destroy a sound workspace.
                (Self::Kept, "sandbox.gone") => {
                    "the workspace's sandbox ended or was replaced during this call; call again"
                }
                (Self::Own | Self::Kept, "sandbox.not-running") => {
                    "the workspace was paused, perhaps by its timeout; call `resume` to continue"
                }
                (Self::Kept, "policy.kept.sandboxes" | "policy.sandboxes.max-lifetime") => {
                    &format!("{failure}; otherwise, `reset` a workspace that is no longer needed")
                }
                _ => failure.message(),
            };
            Failure::new(failure.kind(), failure.code(), message).into()
        })
    }
}

//! What the instance does not own: kept sandboxes, lent ones, and state.

use sandplug_guest::{Claim, Context, Result, Sandbox, Value, state, tool, value};

use crate::code_of;

/// Gets or creates a kept sandbox, and logs its setup and each use.
#[tool]
pub(crate) fn workspace(key: String) -> Result<Value> {
    let append = |sandbox: &Sandbox, letter| {
        sandbox.shell("printf $LETTER >> log").env("LETTER", letter).output()?;
        Ok(())
    };
    let sandbox = Sandbox::options().get_or_create(&key, |new| append(new, "s"))?;
    append(&sandbox, "u")?;
    let log = sandbox.files().read_to_string("log")?;
    Ok(value!({ "id": sandbox.id(), "log": log, "keys": Sandbox::keys()? }))
}

/// Destroys a kept sandbox, and frees its key.
#[tool]
pub(crate) fn forget(key: String) -> Result<Value> {
    Claim::new(&key)?.forget()?;
    Ok(value!({ "keys": Sandbox::keys()? }))
}

/// Reads in a lent sandbox, and tries to destroy it.
#[tool]
pub(crate) fn borrow() -> Result<Value> {
    let desk = Sandbox::lent("desk")?.context("no sandbox was lent as `desk`")?;
    Ok(value!({
        "note": desk.files().read_to_string("note")?,
        "refused": code_of(desk.destroy()),
        "other": Sandbox::lent("other")?.is_some(),
    }))
}

/// Uses the key-value store, and leaves it empty.
#[tool]
pub(crate) fn remember() -> Result<Value> {
    state::set("a/1", "x")?;
    let swaps = [
        state::compare_and_swap("a/1", Some(b"y"), Some(b"z"))?,
        state::compare_and_swap("a/1", Some(b"x"), Some(b"z"))?,
        state::compare_and_swap("a/2", None, Some(b"w"))?,
    ];
    let keys = state::keys("a/")?;
    let value = state::get("a/1")?.map(String::from_utf8).transpose()?;
    keys.iter().try_for_each(|key| state::remove(key))?;
    let removed = state::get("a/1")?.is_none();
    Ok(value!({ "swaps": swaps, "keys": keys, "value": value, "removed": removed }))
}

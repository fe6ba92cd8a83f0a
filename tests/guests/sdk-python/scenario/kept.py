"""What outlives the instance."""

from sandplug_guest import NotFoundError, Sandbox, state, tool

from . import Json, code


@tool
def workspace(key: str) -> Json:
    """Adds to the log of a kept sandbox."""
    with Sandbox.get_or_create(key, setup=lambda it: it.commands.run("printf s >> log")) as sandbox:
        sandbox.commands.run("printf u >> log")
        log = sandbox.files.read("log")
        return {"id": sandbox.sandbox_id, "log": log, "keys": Sandbox.list_keys()}


@tool
def forget(key: str) -> Json:
    """Frees a key."""
    with Sandbox.claim(key) as claim:
        claim.forget()
    return {"keys": Sandbox.list_keys()}


@tool
def borrow() -> Json:
    """Reads from a lent sandbox, and tries to end it."""
    desk = Sandbox.lent("desk")
    if desk is None:
        raise NotFoundError("scenario.no-desk", "lend a sandbox as `desk`")
    with desk, Sandbox.connect(desk.sandbox_id) as same:
        note = same.files.read("note")
        return {"note": note, "refused": code(desk.kill), "other": bool(Sandbox.lent("other"))}


@tool
def remember() -> Json:
    """Sets, swaps and removes values."""
    state.set("a/1", "x")
    swaps = [
        state.compare_and_swap("a/1", "y", "z"),
        state.compare_and_swap("a/1", "x", "z"),
        state.compare_and_swap("a/2", None, "w"),
    ]
    keys, value = state.keys("a/"), state.get("a/1")
    for key in keys:
        state.remove(key)
    return {"swaps": swaps, "keys": keys, "value": value, "removed": state.get("a/1") is None}

"""What the SDK itself adds to the host's calls."""

from sandplug_guest import InvalidError, Sandbox, state, tool

from . import Json, code


@tool
def scopes() -> Json:
    """Leaves `with` blocks in several ways, and counts the sandboxes after each."""
    with Sandbox.connect(Sandbox.create().sandbox_id):
        pass
    owned = len(Sandbox.list())

    setup = code(lambda: Sandbox.get_or_create("key", setup=lambda it: it.files.read("nope")))
    failed = len(Sandbox.list())

    with Sandbox.create() as made, Sandbox.claim("key") as claim:
        claim.keep(Sandbox.connect(made.sandbox_id))
    with Sandbox.connect(made.sandbox_id):
        pass
    kept = len(Sandbox.list())

    made.kill()
    return {"setup": setup, "left": [owned, failed, kept], "keys": Sandbox.list_keys()}


@tool
def pages() -> list[int]:
    """Searches three sandboxes two at a time, and gives the sizes of the pages."""
    with Sandbox.create(), Sandbox.create(), Sandbox.create():
        first = Sandbox.search(limit=2)
        last = Sandbox.search(limit=2, next_token=first.next_token)
        if last.next_token is not None:
            raise InvalidError("scenario.more", "there is a third page")
        return [len(first.sandboxes), len(last.sandboxes)]


@tool
def values() -> Json:
    """Stores nothing at all, and what is not text."""
    state.set("empty", "")
    state.set("binary", b"\xff\0")
    return {
        "empty": state.get("empty"),
        "absent": state.compare_and_swap("empty", None, "x"),
        "bytes": list(state.get("binary", "bytes") or b""),
        "text": code(lambda: state.get("binary")),
    }

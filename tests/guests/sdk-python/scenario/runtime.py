"""Sandboxes, and what the language's own runtime needs from the host."""

import sys
from dataclasses import dataclass
from random import getrandbits

from sandplug_guest import (
    GoneError,
    Sandbox,
    log,
    progress,
    provider,
    supports,
    tool,
    wait_any,
)

from . import Json, code

leaked: list[object] = []


@tool
def sandboxes() -> Json:
    """Takes a sandbox through its life."""
    pending = Sandbox.start("base", metadata={"job": "é"}, envs={"A": "1"}, timeout=120)
    wait_any([pending.subscribe()])
    with Sandbox.connect(pending.wait().sandbox_id) as sandbox:
        info = sandbox.get_info()
        sandbox.set_timeout(240)
        later = sandbox.get_info().end_at
        extended = later and info.end_at and later > info.end_at
        found = [len(Sandbox.list({"job": job})) for job in "éx"]
        env = sandbox.commands.run("printf $A").stdout
    destroyed = None
    try:
        sandbox.commands.run(["true"])
    except GoneError as error:
        destroyed = error.kind
    return {
        "provider": provider(),
        "supports": [supports("files"), supports("time-travel")],
        "info": {"template": info.template, "state": info.state, "labels": info.metadata},
        "extended": extended,
        "found": found,
        "env": env,
        "destroyed": destroyed,
        "sized": [
            code(lambda: Sandbox.create(cpus=1)),
            code(lambda: Sandbox.create(memory_mib=512)),
            code(lambda: Sandbox.create(disk_mib=512)),
        ],
    }


@tool
def random() -> str:
    """Returns a random number from the language's usual source, as text."""
    return str(getrandbits(64))


@tool
def leak(count: int) -> None:
    """Leaks `count` handles, and their sandbox."""
    sandbox = Sandbox.create()
    leaked.extend(sandbox.files for _ in range(count))


@tool
def report() -> None:
    """Prints, logs and reports progress."""
    print("out 🦀", end="")
    print("err", file=sys.stderr)
    log("careful", "warn")
    progress("starting")
    progress("halfway", 1, 2)


@dataclass
class Echo:
    text: str


@tool
def echo(text: str, times: int | None = None) -> Echo:
    """Repeats a text.

    Its schema shows what the SDK makes of types and comments.

    Args:
        text: What to repeat.
        times: How often. Default: once.
    """
    return Echo(text * (1 if times is None else times))

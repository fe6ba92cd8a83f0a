"""What is particular to Python."""

import importlib
import secrets
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import markupsafe
from sandplug_guest import NotFoundError, Sandbox, tool, wait_any

from . import Json


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Tree:
    """A tree.

    Attributes:
        colour: Of its
            leaves.
    """

    colour: Colour
    children: list["Tree"] = field(default_factory=list)


class Circle(TypedDict):
    shape: Literal["circle"]
    radius: NotRequired[float]


@tool
def typed(
    tree: Tree,
    either: Tree | Circle,
    pair: tuple[int, str] = (1, "a"),
    count: Annotated[int, "How many.", {"minimum": 1}] = 1,
) -> tuple[Tree, str]:
    """Returns a tree, and shows how the rest arrived."""
    return tree, repr([tree.children[0].colour, either, pair, count])


@tool
def identifiers() -> list[str]:
    """Makes things that must not repeat."""
    return [str(uuid.uuid4()), secrets.token_hex()]


@tool
def late_imports() -> Json:
    """Uses a dependency, and modules that no top level imports."""
    from fractions import Fraction

    from . import late

    return {
        "escaped": markupsafe.escape("<é>"),
        "fraction": str(Fraction(2, 4)),
        "own": late.ANSWER,
        "year": datetime.strptime("2001", "%Y").year,
        "bom": b"\xef\xbb\xbfa".decode("utf-8-sig"),
    }


@tool
def load(module: str) -> None:
    """Imports a module that no scan can find."""
    importlib.import_module(module)


@contextmanager
def managed() -> Iterator[Sandbox]:
    with Sandbox.create() as sandbox:
        yield sandbox


@tool
def through_a_context_manager() -> str:
    """Lets a failure pass through a generator."""
    with managed() as sandbox:
        return sandbox.files.read("nope")


@tool
def misuse() -> list[str]:
    """Passes what the bindings would trap on, and names the exceptions."""
    wrong: Any = 1.5
    with Sandbox.create() as sandbox:
        closed = sandbox.commands.run(["true"], background=True)
        closed.close()
        attempts: list[Callable[[], object]] = [
            lambda: sandbox.commands.run(["echo", wrong]),
            lambda: sandbox.commands.run("true", **{"cdw": wrong}),
            lambda: sandbox.files.write("f", wrong),
            lambda: wait_any([wrong]),
            lambda: sandbox.network.set(allow="a.example.invalid"),
            lambda: sandbox.set_timers(on_idle="stop"),
            lambda: sandbox.set_timers(on_timeout=wrong),
            lambda: sandbox.ports.url(1 << 16),
            lambda: sandbox.files.chmod("f", -1),
            lambda: sandbox.files.read("\ud800"),
            closed.wait,
            closed.stdout.read,
        ]
        raised = []
        for attempt in attempts:
            try:
                attempt()
            except Exception as error:
                raised.append(type(error).__name__)
        return raised


@tool
def churn(rounds: int) -> str:
    """Opens many handles and closes few, as ordinary code does."""
    with Sandbox.create() as sandbox:
        with sandbox.files.open("lines", "w") as lines:
            print("é", "b", sep="\n", file=lines)
        for _ in range(rounds):
            sandbox.files.open("lines").readline()
            with suppress(NotFoundError):
                sandbox.files.read("nope")
            process = sandbox.commands.run(["cat", "lines"], background=True)
            wait_any([process.subscribe_exit()])
            process.stdout.readline()
        return process.wait().stdout

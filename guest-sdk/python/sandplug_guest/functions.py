"""Calls into the embedder: its model, or its own tools. Needs `functions`."""

import json
from typing import Any

from wit_world.imports import functions

from ._host import host_call, text
from ._values import encode

__all__ = ["call", "names"]


@host_call
def names() -> list[str]:
    """Those that the plugin may call, in order."""
    return functions.list_functions()


@host_call
def call(name: str, argument: object = None) -> Any:  # noqa: ANN401
    """Calls one with anything that a tool could return, and gives its JSON result."""
    return json.loads(functions.call_function(text(name), encode(argument)))

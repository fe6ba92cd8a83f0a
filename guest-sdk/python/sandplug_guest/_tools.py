"""What a plugin declares: its tools, and the capabilities that it requests."""

import inspect
import json
import typing
from collections.abc import Callable, Iterable
from typing import TypeVar

from ._errors import InvalidError, NotFoundError
from ._host import texts
from ._records import docs_of
from ._schema import Schemas
from ._values import decode_fields, encode

F = TypeVar("F", bound=Callable[..., object])

_tools: dict[str, Callable[..., object]] = {}
_capabilities: list[str] = []


def plugin(*, capabilities: Iterable[str]) -> None:
    """Requests capabilities. The plugin gets what is both requested and granted by the policy.

    They are `sandboxes`, `processes`, `terminals`, `snapshots`, `volumes`, `ports`, `sharing`,
    `templates`, `platform`, `account`, `kept`, `state`, `http`, `files.read`, `files.write`,
    `folders.read`, `folders.write`, `secrets` and `functions`. The last four may name just one, as
    in `folders.read:repo`.
    """
    _capabilities.extend(texts(capabilities))


def tool(function: F) -> F:
    """Makes a function a tool, and returns it unchanged.

    Its type hints give the schemas and its docstring the descriptions, those of the parameters
    under `Args:`. `Annotated[int, {"minimum": 1}]` adds JSON Schema keywords.
    """
    name = function.__name__
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"the tool `{name}` cannot be async; `wait_any` keeps things in flight")
    if name in _tools:
        raise ValueError(f"there are two tools named `{name}`; rename one")
    _tools[name] = function
    return function


def manifest(package: dict[str, str]) -> str:
    if not _tools:
        raise ValueError("the plugin has no tools; mark a function with `@tool`")
    tools = [_describe(name, function) for name, function in _tools.items()]
    return encode({**package, "capabilities": list(dict.fromkeys(_capabilities)), "tools": tools})


def _describe(name: str, function: Callable[..., object]) -> dict[str, object]:
    inputs, outputs = Schemas(output=False), Schemas(output=True)
    entry: dict[str, object] = {"name": name, "description": docs_of(function)[0]}
    try:
        entry["input_schema"] = inputs.whole(inputs.of_fields(function))
        if result := typing.get_type_hints(function, include_extras=True).get("return"):
            entry["output_schema"] = outputs.whole(outputs.of(result))
    except (NameError, TypeError) as error:
        raise TypeError(f"the tool `{name}`: {error}") from None
    return entry


def call(name: str, input: str) -> str:
    if name not in _tools:
        raise NotFoundError("tool.unknown", f"there is no tool `{name}`")
    try:
        arguments = decode_fields(_tools[name], json.loads(input))
    except ValueError as error:
        raise InvalidError("tool.input", f"bad input for `{name}`: {error}") from None
    return encode(_tools[name](**arguments))

"""What a plugin declares: its tools, its settings, and the capabilities that it requests."""

import inspect
import json
import typing
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypedDict, TypeVar, Unpack, cast, overload

from wit_world.imports import settings as host_settings

from ._errors import InvalidError, NotFoundError
from ._host import host_call, texts
from ._records import docs_of
from ._schema import Schemas
from ._values import decode, decode_fields, encode

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")

_HINTS = {
    "read_only": "readOnlyHint",
    "destructive": "destructiveHint",
    "idempotent": "idempotentHint",
    "open_world": "openWorldHint",
}


class ToolOptions(TypedDict, total=False):
    """Hints for MCP clients, and the capabilities that a tool cannot work without."""

    read_only: bool
    destructive: bool
    idempotent: bool
    open_world: bool
    needs: Iterable[str]


class _Tool(NamedTuple):
    function: Callable[..., object]
    annotations: dict[str, object]
    needs: list[str]


_tools: dict[str, _Tool] = {}
_capabilities: list[str] = []
_declared: dict[str, object] = {}


def plugin(*, capabilities: Iterable[str], settings: type | None = None) -> None:
    """Requests capabilities. The plugin gets what is both requested and granted by the policy.

    They are `sandboxes`, `processes`, `terminals`, `snapshots`, `volumes`, `ports`, `sharing`,
    `templates`, `platform`, `account`, `kept`, `state`, `http`, `files.read`, `files.write`,
    `folders.read`, `folders.write`, `secrets` and `functions`. The last four may name just one, as
    in `folders.read:repo`. The fields of `settings`, a dataclass, are what an embedder can set.
    """
    _capabilities.extend(texts(capabilities))
    if settings:
        schemas = Schemas(output=False)
        _declared["settings_schema"] = schemas.whole(schemas.of(settings))


@host_call
def settings(kind: type[T]) -> T:
    """Returns the instance's settings, as the dataclass that `plugin` was given."""
    return cast("T", decode(kind, json.loads(host_settings.get_settings())))


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
    """Makes a function a tool, and returns it unchanged. It may be `async`.

    Its type hints give the schemas and its docstring the descriptions, those of the parameters
    under `Args:`. `Annotated[int, {"minimum": 1}]` adds JSON Schema keywords.
    `@tool(read_only=True)` gives it options.
    """
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise TypeError(f"a tool has no option `{min(unknown)}`")
    return _add(function, options) if function else lambda later: _add(later, options)


def _add(function: F, options: ToolOptions) -> F:
    name = function.__name__
    if name in _tools:
        raise ValueError(f"there are two tools named `{name}`; rename one")
    hints = {_HINTS[option]: value for option, value in options.items() if option in _HINTS}
    _tools[name] = _Tool(function, hints, texts(options.get("needs", [])))
    return function


def has_async() -> bool:
    return any(inspect.iscoroutinefunction(it.function) for it in _tools.values())


def manifest(package: dict[str, str]) -> str:
    if not _tools:
        raise ValueError("the plugin has no tools; mark a function with `@tool`")
    tools = [
        _describe(name, it.function) | {"annotations": it.annotations, "needs": it.needs}
        for name, it in _tools.items()
    ]
    capabilities = list(dict.fromkeys(_capabilities))
    return encode({**package, **_declared, "capabilities": capabilities, "tools": tools})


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
        arguments = decode_fields(_tools[name].function, json.loads(input))
    except ValueError as error:
        raise InvalidError("tool.input", f"bad input for `{name}`: {error}") from None
    result = _tools[name].function(**arguments)
    if inspect.iscoroutine(result):
        from ._runtime import loop

        result = loop.run(result)
    return encode(result)

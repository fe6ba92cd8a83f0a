"""The edge between Python and the host.

The bindings trap on an argument of the wrong type or range, and a trap costs the
instance its sandboxes. So each argument passes a check here, which raises instead.
"""

import functools
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, Generic, ParamSpec, Self, TypeVar

from componentize_py_types import Err
from wit_world.imports.failures import Failure

from ._errors import BY_KIND, SandplugError

CHUNK_BYTES = 1 << 20
MAX_CALL_BYTES = 16 << 20
MAX_U16 = (1 << 16) - 1
MAX_U32 = (1 << 32) - 1

Path = str | PurePath
Data = str | bytes | bytearray | memoryview

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=AbstractContextManager[Any])

# False while the plugin's modules are imported, which happens when it is built.
connected = False


def host_call(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function that uses the bindings, and turns their errors into ours."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if not connected:
            raise RuntimeError(
                f"`{function.__qualname__}` needs the host, but a module's top level runs "
                "when the plugin is built; call it from a tool"
            )
        try:
            return function(*args, **kwargs)
        except Err as error:
            failure = error.value
        # Outside the handler, so that the frozen `Err` is not even the context.
        raise error_of(failure)

    return call


def error_of(failure: Failure) -> SandplugError:
    return BY_KIND[failure.kind.name.lower().replace("_", "-")](failure.code, failure.message)


class Handle(Generic[R]):
    """Holds one of the host's handles until `close`, `with` or the last reference ends it."""

    def __init__(self, resource: R) -> None:
        self._resource: R | None = resource

    @property
    def _live(self) -> R:
        if self._resource is None:
            raise ValueError(f"this {type(self).__name__.lstrip('_').lower()} is closed")
        return self._resource

    def close(self) -> None:
        """Releases it now, rather than with its last reference."""
        resource, self._resource = self._resource, None
        if resource is not None:
            resource.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def text(value: Path) -> str:
    string = os.fspath(value) if isinstance(value, PurePath) else value
    if not isinstance(string, str):
        raise TypeError(f"expected a str, not {type(value).__name__}")
    string.encode()  # Refuses a lone surrogate.
    return string


def texts(values: Iterable[Path]) -> list[str]:
    if isinstance(values, str):
        raise TypeError("expected a list of strings, not one string")
    return [text(value) for value in values]


def pairs(mapping: Mapping[str, str] | None) -> list[tuple[str, str]]:
    return [(text(name), text(value)) for name, value in (mapping or {}).items()]


def binary(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode()
    return data if isinstance(data, bytes) else bytes(memoryview(data))


def unsigned(number: int, most: int = MAX_U32) -> int:
    if not 0 <= operator.index(number) <= most:
        raise ValueError(f"expected a number from 0 to {most}, not {number}")
    return int(number)


def signed(number: int) -> int:
    return unsigned(abs(number), MAX_U32 // 2) * (-1 if number < 0 else 1)


def optional(check: Callable[[T], T], value: T | None) -> T | None:
    return None if value is None else check(value)


def seconds(duration: float) -> int:
    """Rounds up, so that a short time does not become none."""
    return unsigned(math.ceil(duration))


def millis(duration: float | None) -> int:
    """From seconds, rounded up too. `None` is the longest there is."""
    return MAX_U32 if duration is None else math.ceil(min(max(duration, 0) * 1000, MAX_U32))


def moment(epoch_millis: int) -> datetime:
    return datetime.fromtimestamp(epoch_millis / 1000, UTC)


def known(options: Mapping[str, object], names: frozenset[str]) -> None:
    """Refuses a misspelt keyword, which `**options` would swallow."""
    if unknown := options.keys() - names:
        raise TypeError(f"unknown option `{min(unknown)}`; there are: {', '.join(sorted(names))}")

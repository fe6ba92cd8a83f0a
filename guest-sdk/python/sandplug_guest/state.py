"""A small key-value store that outlives the instance. Needs `state`.

It is private to the scope: the plugin's name and the tenant. A key is 1 to 512 bytes. A write
past `state.max-size` or `state.max-keys` raises `LimitError`, and changes nothing.
"""

from typing import Literal, overload

from wit_world.imports import state

from ._files import Format, formatted
from ._host import Data, binary, host_call, text

__all__ = ["compare_and_swap", "get", "keys", "remove", "set"]


@overload
def get(key: str, format: Literal["text"] = "text") -> str | None: ...


@overload
def get(key: str, format: Literal["bytes"]) -> bytes | None: ...


@host_call
def get(key: str, format: Format = "text") -> str | bytes | None:
    """The value of a key, if it has one.

    Raises:
        InvalidError: `state.not-text`, if text was asked for and it is not UTF-8.
    """
    value = state.get(text(key))
    return None if value is None else formatted(key, value, format, "state.not-text")


@host_call
def set(key: str, value: Data) -> None:
    """Gives a key a value."""
    state.set(text(key), binary(value))


@host_call
def remove(key: str) -> None:
    """Removes a key. Succeeds if there is none."""
    state.remove(text(key))


@host_call
def compare_and_swap(key: str, expected: Data | None, value: Data | None) -> bool:
    """Changes a key to `value` only if it is `expected` now, and says whether it was.

    For both, `None` means that the key does not exist.
    """
    old, new = (None if data is None else binary(data) for data in (expected, value))
    return state.compare_and_swap(text(key), old, new)


@host_call
def keys(prefix: str = "") -> list[str]:
    """The keys that start with `prefix`, in order."""
    return state.keys(text(prefix))

"""Waiting for several things at once."""

from collections.abc import Iterable

from wit_world.imports import waiting

from ._host import Handle, host_call, millis


class Waitable(Handle[waiting.Waitable]):
    """Something that becomes ready, made by a `subscribe` method. It can be used many times."""


@host_call
def wait_any(items: Iterable[Waitable], timeout: float | None = None) -> list[int]:
    """Waits until one of `items` is ready, and returns the positions of all that are.

    Returns none after `timeout` seconds. With no items it is a sleep that cancelling cuts short.
    """
    held = list(items)
    if not all(isinstance(item, Waitable) for item in held):
        raise TypeError("`wait_any` takes what `subscribe()` returns")
    return waiting.wait_any([item._live for item in held], millis(timeout))

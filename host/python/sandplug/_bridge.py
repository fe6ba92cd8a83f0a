"""Requests to the native host, awaited by a thread or by an event loop."""

import asyncio
import atexit
import contextlib
import functools
import json
import multiprocessing.util
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from . import _errors
from ._hooks import Hooks
from ._native import Bridge, Handle

T = TypeVar("T")
Event = tuple[str, str, Handle | None]

_LAST = ("done", "failed")
_NO_HOOKS = Hooks()
_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


@functools.cache
def _bridge() -> Bridge:
    bridge = Bridge()
    atexit.register(bridge.shut_down)
    if multiprocessing.parent_process() is not None:
        # Such a child ends without `atexit`.
        multiprocessing.util.Finalize(None, bridge.shut_down, exitpriority=0)
    return bridge


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_bridge.cache_clear)


def _conclude(event: Event, result: Callable[[Any, Any], T]) -> T:
    kind, text, handle = event
    if kind == "failed":
        raise _errors.decode(json.loads(text))
    return result(json.loads(text), handle)


def make(request: object, listener: Callable[[Event], object] = id) -> tuple[Any, Handle]:
    return _conclude(_bridge().make(_encode(request), listener), lambda *made: made)


def plain(value: Any, _: object) -> Any:
    return value


def millis(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def check_options(options: Mapping[str, object], known: type) -> None:
    """A `TypedDict` of keywords is checked by no one at run time."""
    for unknown in options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown!r}")


@dataclass(slots=True)
class Request(Generic[T]):
    """Whatever interrupts the wait cancels the request, and is raised once that has stopped."""

    body: object
    handles: list[Handle]
    result: Callable[[Any, Any], T]
    hooks: Hooks = _NO_HOOKS
    in_flight: set[Handle] = field(default_factory=set)

    def wait(self) -> T:
        events: SimpleQueue[Event] = SimpleQueue()
        kind = ""
        with self._begin(events.put) as request:
            try:
                while kind not in _LAST:
                    kind, text, handle = events.get()
                    if kind == "report":
                        self.hooks.report(text)
                    elif kind not in _LAST and handle:
                        self.hooks.question(kind, text, handle).answer()
            except BaseException:
                request.cancel()
                while kind not in _LAST:
                    kind, _, _ = events.get()
                raise
        return _conclude((kind, text, handle), self.result)

    async def await_(self) -> T:
        events: asyncio.Queue[Event] = asyncio.Queue()
        loop, kind = asyncio.get_running_loop(), ""
        # A plugin asks one thing at a time.
        answering: asyncio.Task[None] | None = None
        with self._begin(
            lambda event: loop.call_soon_threadsafe(events.put_nowait, event)
        ) as request:
            try:
                while kind not in _LAST:
                    kind, text, handle = await events.get()
                    if kind == "report":
                        self.hooks.report(text)
                    elif kind not in _LAST and handle:
                        question = self.hooks.question(kind, text, handle)
                        answering = loop.create_task(question.aanswer())
            except (Exception, asyncio.CancelledError):
                request.cancel()
                while kind not in _LAST:
                    kind, _, _ = await events.get()
                raise
            finally:
                if answering:
                    answering.cancel()
        return _conclude((kind, text, handle), self.result)

    @contextlib.contextmanager
    def _begin(self, listener: Callable[[Event], object]) -> Iterator[Handle]:
        request = _bridge().begin(_encode(self.body), self.handles, listener)
        self.in_flight.add(request)
        try:
            yield request
        finally:
            self.in_flight.discard(request)
            request.cancel()

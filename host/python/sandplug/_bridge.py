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
from typing import Any, Generic, NamedTuple, TypeVar

from . import _errors
from ._hooks import Hooks
from ._native import Bridge, Handle

T = TypeVar("T")
Event = tuple[str, str, Handle | None, list[bytes]]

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


class Answer(NamedTuple):
    """What a request gives."""

    value: Any
    handle: Any
    """The `Handle` of what it has made, if anything."""
    contents: list[bytes]


def _conclude(event: Event) -> Answer:
    kind, text, handle, contents = event
    if kind == "failed":
        raise _errors.decode(json.loads(text))
    return Answer(json.loads(text), handle, contents)


def make(request: object, listener: Callable[[Event], object] = id) -> tuple[Any, Handle]:
    return _conclude(_bridge().make(_encode(request), listener))[:2]


def plain(answer: Answer) -> Any:
    return answer.value


def nothing(_: Answer) -> None:
    return None


def as_bytes(content: str | bytes) -> bytes:
    if isinstance(content, str):
        return content.encode()
    return content if isinstance(content, bytes) else bytes(memoryview(content))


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
    result: Callable[[Answer], T]
    hooks: Hooks = _NO_HOOKS
    in_flight: set[Handle] = field(default_factory=set)
    content: bytes | None = None

    def wait(self) -> T:
        events: SimpleQueue[Event] = SimpleQueue()
        kind = ""
        with self._begin(events.put) as request:
            try:
                while kind not in _LAST:
                    kind, text, handle, contents = events.get()
                    if kind == "report":
                        self.hooks.report(text, contents)
                    elif kind == "output":
                        self.hooks.output(text, contents[0], handle)
                    elif kind not in _LAST and handle:
                        self.hooks.question(kind, text, handle).answer()
            except BaseException:
                request.cancel()
                while kind not in _LAST:
                    kind, *_ = events.get()
                raise
        return self.result(_conclude((kind, text, handle, contents)))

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
                    kind, text, handle, contents = await events.get()
                    if kind == "report":
                        self.hooks.report(text, contents)
                    elif kind == "output":
                        await self.hooks.aoutput(text, contents[0], handle)
                    elif kind not in _LAST and handle:
                        question = self.hooks.question(kind, text, handle)
                        answering = loop.create_task(question.aanswer())
            except (Exception, asyncio.CancelledError):
                request.cancel()
                while kind not in _LAST:
                    kind, *_ = await events.get()
                raise
            finally:
                if answering:
                    answering.cancel()
        return self.result(_conclude((kind, text, handle, contents)))

    @contextlib.contextmanager
    def _begin(self, listener: Callable[[Event], object]) -> Iterator[Handle]:
        request = _bridge().begin(_encode(self.body), self.handles, self.content, listener)
        self.in_flight.add(request)
        try:
            yield request
        finally:
            self.in_flight.discard(request)
            request.cancel()

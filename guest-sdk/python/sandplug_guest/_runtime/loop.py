"""An event loop with no sockets and no threads. A call to the host blocks all of its tasks."""

import asyncio
import functools
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, seconds: float | None) -> list[object]:
        if seconds is None:
            raise RuntimeError("deadlock: every task is waiting for another task")
        if seconds > 0:
            time.sleep(seconds)
        return []

    def _process_events(self, _: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    def run_in_executor(self, _: object, func: Callable[..., Any], *args: object) -> Any:  # noqa: ANN401
        async def run() -> object:
            return func(*args)

        return self.create_task(run())


class _Stream:
    """One of httpcore's sync streams, behind its async interface."""

    def __init__(self, stream: Any) -> None:  # noqa: ANN401
        self._stream, self.get_extra_info = stream, stream.get_extra_info

    async def read(self, max_bytes: int, timeout: float | None = None) -> object:  # noqa: ASYNC109
        return self._stream.read(max_bytes, timeout)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:  # noqa: ASYNC109
        self._stream.write(buffer, timeout)

    async def aclose(self) -> None:
        self._stream.close()

    async def start_tls(self, *args: object, **options: object) -> "_Stream":
        return _Stream(self._stream.start_tls(*args, **options))


def install() -> None:
    vars(asyncio)["new_event_loop"] = vars(asyncio.events)["new_event_loop"] = Loop
    for name in ("httpcore", "httpcore2"):
        if auto := sys.modules.get(f"{name}._backends.auto"):
            auto.AutoBackend.connect_tcp = _connector(sys.modules[name].SyncBackend())


def _connector(backend: Any) -> Callable[..., Coroutine[Any, Any, _Stream]]:  # noqa: ANN401
    async def connect_tcp(_: object, *args: object, **options: object) -> _Stream:
        return _Stream(backend.connect_tcp(*args, **options))

    return connect_tcp


def run(tool: Coroutine[Any, Any, object]) -> object:
    """All calls share one loop, so that a client or a lock can last from one to the next."""
    return _shared().run_until_complete(tool)


_shared = functools.cache(Loop)

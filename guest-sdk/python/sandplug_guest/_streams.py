"""Files that are read, written or watched a little at a time."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, cast

from wit_world.imports import files

from ._host import CHUNK_BYTES, Handle, host_call, millis
from ._waiting import Waitable

MAX_CHANGES = 1024

ChangeType = Literal["created", "written", "removed", "renamed", "attributes", "overflow"]


class Reader(io.BufferedReader):
    """A binary file that is being read."""

    def __init__(self, resource: files.Reader) -> None:
        self._source = Handle(resource)
        super().__init__(_RawReader(self._source), 64 << 10)

    def subscribe(self) -> Waitable:
        """Ready when more than what is buffered here can be read without waiting."""
        return Waitable(self._source._live.subscribe())


class _RawReader(io.RawIOBase):
    def __init__(self, source: Handle[files.Reader]) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    @host_call
    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        data = self._source._live.read(min(len(buffer), CHUNK_BYTES))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._source.close()
        super().close()


class RawWriter(io.RawIOBase):
    """A file that is being written. Closing it completes it."""

    def __init__(self, resource: files.Writer) -> None:
        self._sink = Handle(resource)

    def writable(self) -> bool:
        return True

    @host_call
    def write(self, data: Any) -> int:  # noqa: ANN401
        chunk = bytes(data[:CHUNK_BYTES])
        self._sink._live.write(chunk)
        return len(chunk)

    @host_call
    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._sink:
                self._sink._live.finish()


@dataclass(frozen=True)
class Change:
    """A change under a watched folder.

    Attributes:
        type: What happened. `overflow` means that changes came too fast, and some were lost.
        path: To what, relative to the watched folder.
    """

    type: ChangeType
    path: str


class Watcher(Handle[files.Watcher]):
    """A watch on a folder. Closing it ends the watch."""

    @host_call
    def get_new_events(self, timeout: float | None = 0) -> list[Change]:
        """The next changes, or none after `timeout` seconds."""
        changes = self._live.read(MAX_CHANGES, millis(timeout))
        return [Change(cast(ChangeType, it.kind.name.lower()), it.path) for it in changes]

    def __iter__(self) -> Iterator[Change]:
        """Yields changes as they come, for ever."""
        while True:
            yield from self.get_new_events(None)

    def subscribe(self) -> Waitable:
        """Ready when there are new events."""
        return Waitable(self._live.subscribe())


def chunks(data: bytes) -> Iterator[bytes]:
    """Pieces that each suit one host call."""
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))

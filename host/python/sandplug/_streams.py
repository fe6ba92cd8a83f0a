"""Files that are read or written a piece at a time, and watches."""

from collections.abc import AsyncIterator, Iterator
from typing import Self

from ._bridge import Answer, Request, as_bytes, nothing, plain
from ._records import Change
from ._twins import blocking, twin


class _Stream:
    def __init__(self, answer: Answer) -> None:
        self._handle = answer.handle

    @blocking
    def close(self) -> Request[None]:
        """Ends it. That also happens after `with`, and when it is collected."""
        return Request({"stream": "close"}, [self._handle], nothing)

    aclose = twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Reader(_Stream):
    """A file's content, in pieces."""

    @blocking
    def read(self) -> Request[bytes]:
        """The next piece, or no bytes at the end."""
        return Request({"stream": "next"}, [self._handle], lambda it: b"".join(it.contents))

    aread = twin(read)

    def __iter__(self) -> Iterator[bytes]:
        while piece := self.read():
            yield piece

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while piece := await self.aread():
            yield piece


class Writer(_Stream):
    """A file's new content. The old stays until `finish`, or until `with` ends with no error."""

    _is_open = True

    @blocking
    def write(self, data: str | bytes) -> Request[None]:
        """Adds a piece."""
        return Request({"stream": "write"}, [self._handle], nothing, content=as_bytes(data))

    @blocking
    def finish(self) -> Request[int]:
        """Makes the pieces the file's content, and gives its size."""
        self._is_open = False
        return Request({"stream": "finish"}, [self._handle], plain)

    @blocking
    def abort(self) -> Request[None]:
        """Leaves the file as it was."""
        self._is_open = False
        return Request({"stream": "close"}, [self._handle], nothing)

    awrite = twin(write)
    afinish = twin(finish)
    aabort = twin(abort)

    def __exit__(self, *raised: object) -> None:
        (self.finish if self._is_open and not any(raised) else self.abort)()

    async def __aexit__(self, *raised: object) -> None:
        await (self.afinish if self._is_open and not any(raised) else self.aabort)()


class Watch(_Stream):
    """The changes in a folder."""

    @blocking
    def read(self) -> Request[Change | None]:
        """Waits for the next change. It gives `None` if the watch is closed meanwhile."""
        return Request(
            {"stream": "next"}, [self._handle], lambda it: it.value and Change(**it.value)
        )

    aread = twin(read)

    def __iter__(self) -> Iterator[Change]:
        while change := self.read():
            yield change

    async def __aiter__(self) -> AsyncIterator[Change]:
        while change := await self.aread():
            yield change

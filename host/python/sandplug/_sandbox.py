"""The embedder's own sandboxes."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from ._bridge import Request, millis, plain
from ._native import Handle


class SandboxOptions(TypedDict, total=False):
    """What a sandbox is created with."""

    template: str
    env: Mapping[str, str]
    labels: Mapping[str, str]
    lifetime: float
    """In seconds."""


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. It has no exit code if a signal ended it."""

    exit_code: int | None
    timed_out: bool
    stdout: bytes
    stderr: bytes
    dropped_bytes: int


def _result(ran: dict[str, Any], _: object) -> CommandResult:
    stdout, stderr = b64decode(ran["stdout"]), b64decode(ran["stderr"])
    return CommandResult(ran["exitCode"], ran["timedOut"], stdout, stderr, ran["droppedBytes"])


class Sandbox:
    """A Linux machine. It lives until it is destroyed or expires, and `with` destroys it."""

    def __init__(self, id: str, handle: Handle) -> None:
        self.id = id
        self._handle = handle

    def run(self, command: str | Sequence[str], *, timeout: float | None = None) -> CommandResult:
        """Runs a script, or a program with its arguments. `timeout` is in seconds."""
        return self._run(command, timeout).wait()

    async def arun(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = None,  # noqa: ASYNC109 (the sandbox keeps this time)
    ) -> CommandResult:
        """Like `run`."""
        return await self._run(command, timeout).await_()

    def read(self, path: str) -> bytes:
        """Reads a file of up to 256 MiB."""
        return b64decode(Request({"read": path}, [self._handle], plain).wait())

    async def aread(self, path: str) -> bytes:
        """Like `read`."""
        return b64decode(await Request({"read": path}, [self._handle], plain).await_())

    def write(self, path: str, content: str | bytes) -> None:
        """Writes a file, and makes its folders."""
        self._write(path, content).wait()

    async def awrite(self, path: str, content: str | bytes) -> None:
        """Like `write`."""
        await self._write(path, content).await_()

    def destroy(self) -> None:
        """Ends it, with its processes and files."""
        Request("destroy", [self._handle], plain).wait()

    async def adestroy(self) -> None:
        """Like `destroy`."""
        await Request("destroy", [self._handle], plain).await_()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.adestroy()

    def _run(self, command: str | Sequence[str], timeout: float | None) -> Request[CommandResult]:
        body = {"run": {"command": command, "timeoutMs": millis(timeout)}}
        return Request(body, [self._handle], _result)

    def _write(self, path: str, content: str | bytes) -> Request[Any]:
        data = content.encode() if isinstance(content, str) else content
        return Request({"write": [path, b64encode(data).decode()]}, [self._handle], plain)

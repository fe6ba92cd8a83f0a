"""The embedder's own sandboxes."""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from ._bridge import Answer, Request, millis, nothing, plain
from ._files import FileCalls
from ._git import Git
from ._processes import ProcessCalls
from ._records import CellError, Execution, PortUrl, SandboxInfo, Snapshot, fields, one
from ._twins import blocking, twin

T = TypeVar("T")
# `list` is a method of `Sandbox`.
Ports = list[int]


def _execution(answer: Answer) -> Execution:
    ran, contents = fields(answer.value), iter(answer.contents)
    ran["stdout"], ran["stderr"] = next(contents), next(contents)
    ran["results"] = [{name: next(contents) for name in formats} for formats in ran["results"]]
    ran["error"] = ran["error"] and CellError(**ran["error"])
    return Execution(**ran)


class Sandbox(ProcessCalls, FileCalls):
    """A Linux machine. It lives until it is destroyed or expires, and `with` destroys it.

    Times are in seconds.
    """

    def __init__(self, answer: Answer) -> None:
        self.id: str = answer.value
        self._handle = answer.handle

    @blocking
    def info(self) -> Request[SandboxInfo]:
        """Its state, labels and size."""
        return self._request("info", one(SandboxInfo))

    @blocking
    def set_lifetime(self, lifetime: float) -> Request[None]:
        """Moves its timeout to this long from now."""
        return self._request({"setLifetime": {"lifetimeMs": millis(lifetime)}}, nothing)

    @blocking
    def set_network(self, *, allow: Sequence[str] = (), deny: Sequence[str] = ()) -> Request[None]:
        """Replaces all of its network rules. With none, it reaches nothing."""
        return self._request({"setNetwork": {"allow": allow, "deny": deny}}, nothing)

    @blocking
    def pause(self) -> Request[None]:
        """Freezes it, with its processes."""
        return self._request("pause", nothing)

    @blocking
    def stop(self) -> Request[None]:
        """Ends its processes, and keeps its files."""
        return self._request("stop", nothing)

    @blocking
    def resume(self, *, lifetime: float | None = None) -> Request[None]:
        """Runs a paused or stopped sandbox again, for `lifetime` or five minutes."""
        return self._request({"resume": {"lifetimeMs": millis(lifetime)}}, nothing)

    @blocking
    def destroy(self) -> Request[None]:
        """Ends it, with its processes and files."""
        return self._request("destroy", nothing)

    @blocking
    def snapshot(self, name: str) -> Request[Snapshot]:
        """Saves it until `Host.delete_snapshot`. A name has lower-case letters, digits and `-`."""
        return self._request({"snapshot": {"name": name}}, one(Snapshot))

    @blocking
    def fork(
        self, *, lifetime: float | None = None, keep_alive: bool = False
    ) -> "Request[Sandbox]":
        """Starts a copy of it, which has no key."""
        fork = {"lifetimeMs": millis(lifetime), "keepAlive": keep_alive}
        return self._request({"fork": fork}, Sandbox)

    @blocking
    def ports(self) -> Request[Ports]:
        """The ports that its programs listen on."""
        return self._request("ports", plain)

    @blocking
    def port_url(self, port: int) -> Request[PortUrl]:
        """Where HTTP and WebSocket requests reach a port."""
        return self._request({"portUrl": {"port": port}}, one(PortUrl))

    @blocking
    def wait_for_port(self, port: int, *, timeout: float = 30) -> Request[bool]:
        """Whether a program listens on the port in time."""
        return self._request({"waitForPort": {"port": port, "timeoutMs": millis(timeout)}}, plain)

    @blocking
    def run_code(
        self,
        code: str,
        *,
        language: str | None = None,
        context: str | None = None,
        timeout: float | None = None,
    ) -> Request[Execution]:
        """Runs a cell, in Python by default. Cells of one language or context share variables."""
        cell = {
            "code": code,
            "language": language,
            "context": context,
            "timeoutMs": millis(timeout),
        }
        return self._request({"cells": {"run": cell}}, _execution)

    @blocking
    def create_context(
        self, *, language: str | None = None, cwd: str | None = None
    ) -> Request[str]:
        """Starts an interpreter with variables of its own, and gives its id for `run_code`."""
        return self._request(
            {"cells": {"createContext": {"language": language, "cwd": cwd}}}, plain
        )

    @blocking
    def remove_context(self, id: str) -> Request[None]:
        """Ends one."""
        return self._request({"cells": {"removeContext": {"id": id}}}, nothing)

    ainfo = twin(info)
    aset_lifetime = twin(set_lifetime)
    aset_network = twin(set_network)
    apause = twin(pause)
    astop = twin(stop)
    aresume = twin(resume)
    adestroy = twin(destroy)
    asnapshot = twin(snapshot)
    afork = twin(fork)
    aports = twin(ports)
    aport_url = twin(port_url)
    await_for_port = twin(wait_for_port)
    arun_code = twin(run_code)
    acreate_context = twin(create_context)
    aremove_context = twin(remove_context)

    def git(self, folder: str = ".") -> Git:
        """The repository in a folder, which need not exist yet."""
        return Git(self._handle, folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.adestroy()

    def _request(self, operation: object, result: Callable[[Answer], T]) -> Request[T]:
        return Request({"sandbox": operation}, [self._handle], result)

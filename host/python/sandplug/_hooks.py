"""The embedder's own code, and what it is given."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NotRequired, TypedDict

from . import _errors
from ._native import Handle

_logger = logging.getLogger("sandplug")
_logger.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Log:
    """A plugin's log message."""

    level: Literal["debug", "info", "warn", "error"]
    message: str


@dataclass(frozen=True)
class Progress:
    """What a tool is doing, and how much of it is done, in the plugin's own unit."""

    message: str
    done: float | None
    total: float | None


@dataclass(frozen=True)
class Output:
    """Bytes from the standard output or error of a plugin itself, or of a process."""

    stream: Literal["stdout", "stderr"]
    data: bytes


Report = Log | Progress | Output


@dataclass(frozen=True)
class Action:
    """Something that the policy has allowed, and that has not happened yet."""

    name: str
    sandbox: str | None
    target: str
    arguments: Any


class AuditEvent(TypedDict):
    """A decision or its outcome, as a line of the audit file has it.

    An outcome has the action `action.ended`, and `decision_id` is the `id` of an earlier event
    of the same instance.
    """

    version: int
    time: str
    plugin: str
    tenant: str
    instance: str
    action: str
    sandbox: NotRequired[str]
    target: str
    denied: str | None
    count: NotRequired[int]
    id: NotRequired[int]
    decision_id: NotRequired[int]
    outcome: NotRequired[Literal["ok", "failed", "exited", "unknown"]]
    duration_ms: NotRequired[float]
    error: NotRequired[str]
    exit_code: NotRequired[int]
    signal: NotRequired[int]
    timed_out: NotRequired[bool]


Approver = Callable[[Action], bool | str | Awaitable[bool | str]]


def _run(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(coroutine)
    # A blocking call holds up this thread's own loop, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


@dataclass(frozen=True)
class Question:
    """The host waits until it is answered."""

    handle: Handle
    hook: Callable[[Any], Any]
    argument: Any
    has_result: bool = True

    def answer(self) -> None:
        try:
            result = self.hook(self.argument)
            self._succeed(_run(result) if inspect.iscoroutine(result) else result)
        except (Exception, asyncio.CancelledError) as error:
            self._fail(error)

    async def aanswer(self) -> None:
        try:
            if inspect.iscoroutinefunction(self.hook):
                result = self.hook(self.argument)
            else:
                result = await asyncio.to_thread(self.hook, self.argument)
            self._succeed(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            self._fail(error)
        except asyncio.CancelledError as error:
            self._fail(error)
            raise

    def _succeed(self, result: object) -> None:
        self.handle.answer(json.dumps({"ok": result if self.has_result else None}, allow_nan=False))

    def _fail(self, error: BaseException) -> None:
        _logger.warning("%r failed", self.hook, exc_info=error)
        self.handle.answer(json.dumps({"error": _errors.encode(error)}))


@dataclass(frozen=True)
class Hooks:
    functions: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    approve: Approver | None = None
    on_report: Callable[[Report], object] | None = None
    on_stdout: Callable[[bytes], object] | None = None
    on_stderr: Callable[[bytes], object] | None = None

    def __post_init__(self) -> None:
        if inspect.iscoroutinefunction(self.on_report):
            raise TypeError("`on_report` cannot be async; give a plain function")

    def report(self, text: str, contents: list[bytes]) -> None:
        if self.on_report is None:
            return
        details = json.loads(text)
        match details["type"]:
            case "log":
                self.on_report(Log(details["level"], details["message"]))
            case "progress":
                self.on_report(Progress(details["message"], details["done"], details["total"]))
            case stream:
                self.on_report(Output(stream, contents[0]))

    def output(self, stream: str, data: bytes, taken: Handle | None) -> None:
        if inspect.iscoroutine(result := self._show(stream, data)):
            _run(result)
        if taken:
            taken.answer("")

    async def aoutput(self, stream: str, data: bytes, taken: Handle | None) -> None:
        if inspect.isawaitable(result := self._show(stream, data)):
            await result
        if taken:
            taken.answer("")

    def _show(self, stream: str, data: bytes) -> object:
        callback = self.on_stdout if json.loads(stream) == "stdout" else self.on_stderr
        return None if callback is None else callback(data)

    def question(self, kind: str, text: str, handle: Handle) -> Question:
        details = json.loads(text)
        if kind == "approve" and self.approve is not None:
            return Question(
                handle, self.approve, Action(*(details[f.name] for f in fields(Action)))
            )
        name, argument = details
        return Question(handle, self.functions[name], argument)

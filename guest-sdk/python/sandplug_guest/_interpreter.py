"""Cells of code that share their variables."""

import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any, TypedDict, Unpack

from wit_world.imports import interpreter, sandboxes

from ._host import Handle, Path, host_call, known, millis, text
from ._output import Dropped, Stderr, Stdout
from ._waiting import Waitable


@dataclass(frozen=True)
class CodeContext:
    """A kernel with variables of its own."""

    id: str
    language: str
    cwd: str


@dataclass(frozen=True)
class CellResult:
    """Something that a cell showed.

    Attributes:
        is_main: Whether it is the value of the cell's last expression.
        formats: Its content, by media type.
    """

    is_main: bool
    formats: dict[str, bytes] = field(repr=False)

    def _text(self, media_type: str) -> str | None:
        content = self.formats.get(media_type)
        return None if content is None else content.decode(errors="replace")

    @property
    def text(self) -> str | None:
        """As plain text."""
        return self._text("text/plain")

    @property
    def html(self) -> str | None:
        """As HTML."""
        return self._text("text/html")

    @property
    def svg(self) -> str | None:
        """As an SVG image."""
        return self._text("image/svg+xml")

    @property
    def png(self) -> bytes | None:
        """As a PNG image, which is how a matplotlib figure comes."""
        return self.formats.get("image/png")

    @property
    def table(self) -> dict[str, list[Any]] | None:
        """A data frame's columns, where the provider gives them."""
        content = self.formats.get("application/vnd.sandplug.table+json")
        return None if content is None else dict(json.loads(content))


@dataclass(frozen=True)
class CellError:
    """An exception that ended a cell."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class CellEnd:
    """How a cell ended.

    Attributes:
        error: The exception, unless it was the interrupt.
        interrupted: Whether its timeout or the plugin interrupted it.
        timed_out: Whether it was the timeout.
        state_lost: Whether the kernel died or had to be replaced, so that its variables are lost.
    """

    error: CellError | None
    interrupted: bool
    timed_out: bool
    state_lost: bool


@dataclass(frozen=True)
class Execution(CellEnd):
    """What a finished cell gave. `dropped_bytes` counts what there was no room to keep."""

    stdout: str
    stderr: str
    results: list[CellResult]
    dropped_bytes: int

    @property
    def text(self) -> str | None:
        """The value of its last expression."""
        return next((result.text for result in self.results if result.is_main), None)


CellEvent = Stdout | Stderr | CellResult | Dropped | CellEnd


class CellOptions(TypedDict, total=False):
    """Where a cell runs: by default in the context that all such cells of Python share.

    Attributes:
        language: Its language, which has a shared context of its own.
        context: A context, or its id.
        isolated: Runs it in a new context, which ends with it.
        timeout: Seconds until it is interrupted, which keeps the variables.
    """

    language: str | None
    context: CodeContext | str | None
    isolated: bool
    timeout: float | None


class Cell(Handle[interpreter.Cell]):
    """A cell that runs, or waits for its turn. Closing or dropping it interrupts it."""

    @host_call
    def next_event(self, timeout: float | None = None) -> CellEvent | None:
        """The next thing that it did, or `None` after `timeout` seconds."""
        match self._live.read(millis(timeout)):
            case interpreter.CellEvent_Stdout(data):
                return Stdout(data)
            case interpreter.CellEvent_Stderr(data):
                return Stderr(data)
            case interpreter.CellEvent_Shown(shown):
                return CellResult(shown.is_main, dict(shown.formats))
            case interpreter.CellEvent_Dropped(size):
                return Dropped(size)
            case interpreter.CellEvent_Ended(end):
                return CellEnd(*_ending(end))
        return None

    def __iter__(self) -> Iterator[CellEvent]:
        """Yields events as they come. The last one is its `CellEnd`."""
        event = None
        while not isinstance(event, CellEnd):
            if event := self.next_event():
                yield event

    @host_call
    def wait(self) -> Execution:
        """Waits for the end, and returns what has not been read."""
        done = self._live.finish()
        stdout, stderr = (it.decode(errors="replace") for it in (done.stdout, done.stderr))
        results = [CellResult(it.is_main, dict(it.formats)) for it in done.results]
        return Execution(*_ending(done.end), stdout, stderr, results, done.dropped_bytes)

    def interrupt(self) -> None:
        """Stops it as Ctrl-C would, which keeps the variables."""
        self._live.interrupt()

    def subscribe(self) -> Waitable:
        """Ready when `next_event` would not wait."""
        return Waitable(self._live.subscribe())


class Interpreter:
    """A sandbox's code interpreter. Needs `processes`."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    def run(self, code: str, **options: Unpack[CellOptions]) -> Execution:
        """Runs a cell to its end. An exception is a result."""
        with self.start(code, **options) as cell:
            return cell.wait()

    @host_call
    def start(self, code: str, **options: Unpack[CellOptions]) -> Cell:
        """Starts a cell, to follow its output or to interrupt it."""
        known(options, CellOptions.__optional_keys__)
        cell = interpreter.CellOptions(text(code))
        if (language := options.get("language")) is not None:
            cell.set_language(text(language))
        if (context := options.get("context")) is not None:
            cell.set_context(_id(context))
        if (timeout := options.get("timeout")) is not None:
            cell.set_timeout_millis(millis(timeout))
        cell.set_isolated(bool(options.get("isolated")))
        return Cell(interpreter.start_cell(self._sandbox, cell))

    @host_call
    def create_context(self, language: str = "python", *, cwd: Path | None = None) -> CodeContext:
        """Starts a kernel with variables of its own."""
        folder = None if cwd is None else text(cwd)
        return CodeContext(
            *astuple(interpreter.create_context(self._sandbox, text(language), folder))
        )

    @host_call
    def list_contexts(self) -> list[CodeContext]:
        """Its contexts, the shared ones included."""
        return [CodeContext(*astuple(it)) for it in interpreter.list_contexts(self._sandbox)]

    @host_call
    def restart_context(self, context: CodeContext | str) -> None:
        """Gives a context a new kernel, with no variables."""
        interpreter.restart_context(self._sandbox, _id(context))

    @host_call
    def remove_context(self, context: CodeContext | str) -> None:
        """Ends a context. Succeeds if there is none."""
        interpreter.remove_context(self._sandbox, _id(context))


def _id(context: CodeContext | str) -> str:
    return text(context.id if isinstance(context, CodeContext) else context)


def _ending(end: interpreter.CellEnd) -> tuple[CellError | None, bool, bool, bool]:
    error = None if end.exception is None else CellError(*astuple(end.exception))
    return error, end.interrupted, end.timed_out, end.state_lost

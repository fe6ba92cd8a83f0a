"""Commands, background processes and terminals."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from ._bridge import Answer, Request, as_bytes, check_options, millis, nothing
from ._hooks import Hooks, Output
from ._native import Handle
from ._records import CommandResult, ProcessInfo, each, fields
from ._twins import blocking, twin

Command = str | Sequence[str]
OnOutput = Callable[[bytes], object]

_SIGKILL = 9


class CommandOptions(TypedDict, total=False):
    """Where and how a command runs."""

    cwd: str | None
    env: Mapping[str, str] | None
    user: str | None
    timeout: float | None
    """In seconds. It then ends with all that it has started."""
    max_output: int | None
    """How many bytes of output are kept. Default: 8 MiB."""


def _launch(command: Command, options: CommandOptions, **more: object) -> dict[str, object]:
    check_options(options, CommandOptions)
    return {
        "command": command,
        "cwd": options.get("cwd"),
        "env": {**(options.get("env") or {})},
        "user": options.get("user"),
        "timeoutMs": millis(options.get("timeout")),
        "maxOutput": options.get("max_output"),
        **more,
    }


def _result(answer: Answer) -> CommandResult:
    stdout, stderr = answer.contents
    return CommandResult(stdout=stdout, stderr=stderr, **fields(answer.value))


class Process:
    """A background process or a terminal. It runs on without this object, but `with` kills it."""

    def __init__(self, answer: Answer) -> None:
        self.id: str = answer.value
        self._handle = answer.handle

    @blocking
    def read(self) -> Request[Output | None]:
        """Waits for more output. It gives `None` once the process has ended and all is read."""
        return self._request("read", lambda it: it.value and Output(it.value, it.contents[0]))

    @blocking
    def write(self, data: str | bytes) -> Request[None]:
        """Sends input, and waits while the process is not reading."""
        return Request({"process": "write"}, [self._handle], nothing, content=as_bytes(data))

    @blocking
    def close_stdin(self) -> Request[None]:
        """Ends its input."""
        return self._request("closeStdin", nothing)

    @blocking
    def resize(self, rows: int, cols: int) -> Request[None]:
        """Changes the size of its terminal."""
        return self._request({"resize": {"rows": rows, "cols": cols}}, nothing)

    @blocking
    def signal(self, number: int) -> Request[None]:
        """Signals it and all that it has started, by Linux's number."""
        return self._request({"signal": number}, nothing)

    @blocking
    def kill(self) -> Request[None]:
        """Ends it with all that it has started. It succeeds if the process has ended."""
        return self._request({"signal": _SIGKILL}, nothing)

    @blocking
    def wait(self) -> Request[CommandResult]:
        """Waits for its end, and gives the output that has not been read."""
        return self._request("wait", _result)

    @blocking
    def detach(self) -> Request[None]:
        """Leaves it running. What it writes until `Sandbox.attach` is lost."""
        return self._request("detach", nothing)

    aread = twin(read)
    awrite = twin(write)
    aclose_stdin = twin(close_stdin)
    aresize = twin(resize)
    asignal = twin(signal)
    akill = twin(kill)
    await_ = twin(wait)
    adetach = twin(detach)

    def __iter__(self) -> Iterator[Output]:
        while output := self.read():
            yield output

    async def __aiter__(self) -> AsyncIterator[Output]:
        while output := await self.aread():
            yield output

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.akill()

    def _request(self, operation: object, result: Callable[[Answer], Any]) -> Request[Any]:
        return Request({"process": operation}, [self._handle], result)


class ProcessCalls:
    """The part of `Sandbox` that runs commands."""

    _handle: Handle

    @blocking
    def run(
        self,
        command: Command,
        *,
        stdin: str | bytes | None = None,
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
        **options: Unpack[CommandOptions],
    ) -> Request[CommandResult]:
        """Runs a script, or a program with its arguments. A non-zero exit is a result.

        The callbacks get the output as it comes, and may be coroutines. An exception in one kills
        the command, as does cancelling this call.
        """
        streams = on_stdout is not None or on_stderr is not None
        body = {"sandbox": {"run": _launch(command, options, streams=streams)}}
        hooks = Hooks(on_stdout=on_stdout, on_stderr=on_stderr)
        content = None if stdin is None else as_bytes(stdin)
        return Request(body, [self._handle], _result, hooks, content=content)

    @blocking
    def spawn(
        self,
        command: Command,
        *,
        stdin: str | bytes | bool | None = None,
        **options: Unpack[CommandOptions],
    ) -> Request[Process]:
        """Starts a command in the background. With `stdin=True`, its input stays open."""
        body = {"sandbox": {"spawn": _launch(command, options, openStdin=stdin is True)}}
        content = None if stdin is None or isinstance(stdin, bool) else as_bytes(stdin)
        return Request(body, [self._handle], Process, content=content)

    @blocking
    def open_terminal(
        self,
        command: Command | None = None,
        *,
        rows: int = 24,
        cols: int = 80,
        **options: Unpack[CommandOptions],
    ) -> Request[Process]:
        """Starts a command, or else a shell, on a terminal."""
        launch = _launch(["bash"] if command is None else command, options, terminal=[rows, cols])
        return Request({"sandbox": {"spawn": launch}}, [self._handle], Process)

    @blocking
    def attach(self, id: str) -> Request[Process]:
        """Connects to a running process, for its output from now on."""
        return Request({"sandbox": {"attach": {"id": id}}}, [self._handle], Process)

    @blocking
    def processes(self) -> Request[list[ProcessInfo]]:
        """The commands that are still running."""
        return Request({"sandbox": "processes"}, [self._handle], each(ProcessInfo))

    arun = twin(run)
    aspawn = twin(spawn)
    aopen_terminal = twin(open_terminal)
    aattach = twin(attach)
    aprocesses = twin(processes)

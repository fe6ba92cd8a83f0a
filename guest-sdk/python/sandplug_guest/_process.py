"""A running process or terminal."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from typing import Any, Literal

from wit_world.imports import processes, terminals

from ._errors import CancelledError, GoneError, LimitError, UnavailableError
from ._host import CHUNK_BYTES, Data, Handle, binary, host_call, millis, unsigned
from ._output import CommandResult, Dropped, Event, ExitStatus, Interrupted, Stderr, Stdout, Tail
from ._streams import chunks
from ._waiting import Waitable

Signal = Literal["hangup", "interrupt", "quit", "kill", "user1", "user2", "terminate"]
OnText = Callable[[str], object]


class Process(Handle[processes.Process]):
    """A connection to a process. Leaving a `with` block kills it; dropping it only disconnects.

    Read its output one way: from `stdout`, as events, with `stream`, or all at once with `wait`.

    Attributes:
        pid: An opaque id, for `connect`.
        stdout: Its output as a binary file. Meanwhile the last MiB of stderr is kept for `wait`.
    """

    def __init__(self, resource: processes.Process) -> None:
        super().__init__(resource)
        self.pid = resource.id()
        self._pipe = _Pipe(resource)
        self.stdout = io.BufferedReader(self._pipe)

    @host_call
    def send_stdin(self, data: Data) -> None:
        """Sends input. Waits while the process is not reading."""
        for chunk in chunks(binary(data)):
            self._live.write(chunk)

    @host_call
    def close_stdin(self) -> None:
        """Ends the input. A terminal has no such thing: send it byte 4."""
        self._live.close_stdin()

    @host_call
    def send_signal(self, signal: Signal) -> None:
        """Signals it and its children. Succeeds if it has already ended."""
        self._live.send_signal(processes.Signal[signal.upper()])

    def kill(self) -> None:
        """Kills it and its children."""
        self.send_signal("kill")

    def next_event(
        self, timeout: float | None = None, *, max_bytes: int = CHUNK_BYTES
    ) -> Event | None:
        """The next thing that it did, or `None` after `timeout` seconds."""
        return _next_event(self._live, unsigned(max_bytes), timeout)

    def __iter__(self) -> Iterator[Event]:
        """Yields events as they come. The last one is its `ExitStatus`."""
        event = None
        while not isinstance(event, ExitStatus):
            if event := self.next_event():
                yield event

    @host_call
    def poll(self, timeout: float | None = 0) -> ExitStatus | None:
        """How it ended, or `None` if it runs for `timeout` more seconds. Reads no output."""
        status = self._live.wait(millis(timeout))
        return ExitStatus(*astuple(status)) if status else None

    @host_call
    def wait(self) -> CommandResult:
        """Waits for the end, and returns the output that has not been read."""
        rest = result_of(self._live.finish())
        self._pipe.source = None
        buffered = b"" if self.stdout.closed else self.stdout.read()
        stderr, dropped = self._pipe.stderr.take()
        return replace(
            rest,
            stdout_bytes=buffered + rest.stdout_bytes,
            stderr_bytes=stderr + rest.stderr_bytes,
            dropped_bytes=dropped + rest.dropped_bytes,
        )

    def stream(
        self,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        *,
        keep: int = CHUNK_BYTES,
    ) -> CommandResult:
        """Passes on text as it comes. The result has the last `keep` bytes of each stream."""
        out, err = _Tee(on_stdout, unsigned(keep)), _Tee(on_stderr, keep)
        dropped, interrupted = 0, False
        while True:
            match self.next_event():
                case Stdout(data):
                    out.push(data)
                case Stderr(data):
                    err.push(data)
                case Dropped(size):
                    dropped += size
                case Interrupted():
                    interrupted = True
                case ExitStatus(code, signal, timed_out):
                    (stdout, cut_out), (stderr, cut_err) = out.finish(), err.finish()
                    dropped += cut_out + cut_err
                    return CommandResult(
                        code, signal, timed_out, stdout, stderr, dropped, interrupted
                    )

    def subscribe(self) -> Waitable:
        """Ready when `next_event` would not wait."""
        return Waitable(self._live.subscribe())

    def subscribe_exit(self) -> Waitable:
        """Ready when `wait` would not wait."""
        return Waitable(self._live.subscribe_exit())

    def disconnect(self) -> None:
        """Leaves it running. What it writes until the next `connect` is lost."""
        self._live.detach()
        self.close()

    def close(self) -> None:
        """Releases the connection, and leaves the process running."""
        self.stdout.close()
        super().close()

    def __exit__(self, *_: object) -> None:
        try:
            if self._resource is not None:
                with suppress(CancelledError, GoneError):  # Either has stopped it already.
                    self.kill()
        finally:
            self.close()


class Terminal(Process):
    """A process on a pseudo-terminal. Its input is always open, and all output is `stdout`."""

    @host_call
    def resize(self, rows: int, cols: int) -> None:
        """Changes its size, and tells its program."""
        terminals.resize(self._live, unsigned(rows, 0xFFFF), unsigned(cols, 0xFFFF))


def result_of(output: processes.Output) -> CommandResult:
    status = output.status
    return CommandResult(
        status.code,
        status.signal,
        status.timed_out,
        output.stdout,
        output.stderr,
        output.dropped_bytes,
        output.interrupted,
    )


@host_call
def _next_event(source: processes.Process, max_bytes: int, timeout: float | None) -> Event | None:
    match source.read(max_bytes, millis(timeout)):
        case processes.ProcessEvent_Stdout(data):
            return Stdout(data)
        case processes.ProcessEvent_Stderr(data):
            return Stderr(data)
        case processes.ProcessEvent_Dropped(size):
            return Dropped(size)
        case processes.ProcessEvent_Interrupted():
            return Interrupted()
        case processes.ProcessEvent_Exited(status):
            return ExitStatus(*astuple(status))
    return None


class _Pipe(io.RawIOBase):
    """Standard output. It knows no `Process`, since a cycle would delay the handle's release."""

    def __init__(self, source: processes.Process) -> None:
        self.source: processes.Process | None = source
        self.stderr = Tail(CHUNK_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        while self.source and len(buffer):
            match _next_event(self.source, min(len(buffer), CHUNK_BYTES), None):
                case Stdout(data):
                    buffer[: len(data)] = data
                    return len(data)
                case Stderr(data):
                    self.stderr.push(data)
                case Dropped():
                    raise LimitError("process.output-lost", "output was dropped; read it sooner")
                case Interrupted():
                    message = "the connection broke, and output may be missing"
                    raise UnavailableError("process.output-lost", message)
                case ExitStatus():
                    break
        return 0


class _Tee:
    """Gives a callback whole characters, and keeps the end of the stream."""

    def __init__(self, on_text: OnText | None, keep: int) -> None:
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._tail = Tail(keep)

    def push(self, data: bytes, *, final: bool = False) -> None:
        self._tail.push(data)
        if self._on_text and (text := self._decoder.decode(data, final)):
            self._on_text(text)

    def finish(self) -> tuple[bytes, int]:
        self.push(b"", final=True)
        return self._tail.take()

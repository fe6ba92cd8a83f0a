"""What a process writes, and how it ends."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExitStatus:
    """How a process ended. A non-zero code is a result, not an error.

    Attributes:
        exit_code: `None` if it was killed.
        signal: The Linux number of the signal that killed it, if known.
        timed_out: Whether its timeout killed it.
    """

    exit_code: int | None
    signal: int | None
    timed_out: bool

    @property
    def ok(self) -> bool:
        """Whether it exited with 0."""
        return self.exit_code == 0


@dataclass(frozen=True)
class CommandResult(ExitStatus):
    """How a process ended, and what it wrote.

    Attributes:
        dropped_bytes: How much output there was no room to keep.
        interrupted: Whether the connection broke on the way, so that output may be missing.
    """

    stdout_bytes: bytes
    stderr_bytes: bytes
    dropped_bytes: int
    interrupted: bool

    @property
    def stdout(self) -> str:
        """Standard output, or a terminal's, with U+FFFD for what is not UTF-8."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """Standard error, with U+FFFD for what is not UTF-8."""
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class Stdout:
    """Bytes from standard output or a terminal. They can end inside a character."""

    data: bytes


@dataclass(frozen=True)
class Stderr:
    """Bytes from standard error. They can end inside a character."""

    data: bytes


@dataclass(frozen=True)
class Dropped:
    """This many bytes were dropped here, because nobody read for too long."""

    size: int


@dataclass(frozen=True)
class Interrupted:
    """The connection broke here and was restored. Output may be missing."""


Event = Stdout | Stderr | Dropped | Interrupted | ExitStatus


class Tail:
    """The last bytes of a stream."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._kept = bytearray()
        self._dropped = 0

    def push(self, data: bytes) -> None:
        self._kept += data
        self._discard(max(len(self._kept) - self._capacity, 0))

    def take(self) -> tuple[bytes, int]:
        """What is kept, never starting inside a character, and how many bytes came before."""
        if self._dropped:
            start = self._kept[:3]
            self._discard(len(start) - len(start.lstrip(bytes(range(0x80, 0xC0)))))
        taken = bytes(self._kept), self._dropped
        self._kept, self._dropped = bytearray(), 0
        return taken

    def _discard(self, count: int) -> None:
        del self._kept[:count]
        self._dropped += count

"""What a sandbox tells of itself, its files and its processes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from ._bridge import Answer

T = TypeVar("T")


def fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """The bridge's record, with Python's names and times."""
    named = {re.sub("[A-Z]", lambda it: f"_{it[0].lower()}", key): record[key] for key in record}
    for name, value in named.items():
        if name.endswith("_at") and value is not None:
            named[name] = datetime.fromtimestamp(value / 1000, UTC)
    return named


def one(record: Callable[..., T]) -> Callable[[Answer], T]:
    return lambda answer: record(**fields(answer.value))


def each(record: Callable[..., T]) -> Callable[[Answer], list[T]]:
    return lambda answer: [record(**fields(it)) for it in answer.value]


@dataclass(frozen=True)
class SandboxInfo:
    """What was true of a sandbox when it was asked. A size is `None` where it has no cap."""

    id: str
    key: str | None
    template: str
    state: str
    """`running`, `paused`, `stopped`, or a word of the provider's."""
    labels: dict[str, str]
    created_at: datetime
    expires_at: datetime | None
    cpus: int | None
    memory_mib: int | None
    disk_mib: int | None


@dataclass(frozen=True)
class Snapshot:
    """A saved sandbox, which `create_sandbox(snapshot=id)` starts from."""

    id: str
    name: str


@dataclass(frozen=True)
class PortUrl:
    """Where requests reach a port. They must carry the headers."""

    url: str
    headers: dict[str, str]


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. It has no exit code if a signal ended it."""

    exit_code: int | None
    timed_out: bool
    stdout: bytes
    stderr: bytes
    dropped_bytes: int
    """The output past `max_output`."""
    signal: int | None = None
    interrupted: bool = False
    """Whether a dropped connection may have lost some output."""


@dataclass(frozen=True)
class ProcessInfo:
    """A running process."""

    id: str
    argv: list[str]
    terminal: bool


@dataclass(frozen=True)
class Entry:
    """A file, a folder or a link."""

    path: str
    kind: Literal["file", "dir", "symlink", "other"]
    size: int
    mode: int
    modified_at: datetime
    target: str | None


@dataclass(frozen=True)
class Change:
    """Something that happened in a watched folder. After `overflow`, list the folder again."""

    kind: Literal["created", "written", "removed", "renamed", "attributes", "overflow"]
    path: str
    """Relative to the folder."""


@dataclass(frozen=True)
class TextMatch:
    """A line that holds the text. The first line is 1."""

    path: str
    line: int
    content: str


@dataclass(frozen=True)
class Copied:
    """How many files and links a copy moved, and their size together."""

    files: int
    bytes: int


@dataclass(frozen=True)
class CellError:
    """An exception that a cell raised."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Execution:
    """How a cell ended."""

    text: str | None
    """The value of its last expression."""
    stdout: bytes
    stderr: bytes
    results: list[dict[str, bytes]]
    """What it showed, each by media type, such as `image/png`."""
    error: CellError | None
    timed_out: bool
    state_lost: bool
    """Whether its context had to start again, without its variables."""
    dropped_bytes: int

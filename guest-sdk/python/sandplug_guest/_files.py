"""The files of a sandbox or a volume."""

import builtins
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NotRequired, TypedDict, cast, overload

from componentize_py_types import Err, Result
from wit_world.imports import files
from wit_world.imports.failures import Failure

from ._errors import InvalidError, LimitError, SandplugError
from ._host import (
    CHUNK_BYTES,
    MAX_CALL_BYTES,
    MAX_U32,
    Data,
    Path,
    binary,
    error_of,
    host_call,
    known,
    moment,
    text,
    texts,
    unsigned,
)
from ._streams import RawWriter, Reader, Watcher

TOO_LARGE = "file.too-large"

EntryType = Literal["file", "dir", "symlink", "other"]
Format = Literal["text", "bytes"]


@dataclass(frozen=True)
class EntryInfo:
    """A file, a folder or a link. Links are described, not followed.

    Attributes:
        size: A file's length in bytes; 0 for anything else.
        mode: The permission bits, such as 0o644.
    """

    name: str
    path: str
    type: EntryType
    size: int
    mode: int
    modified_time: datetime
    symlink_target: str | None


@dataclass(frozen=True)
class TextMatch:
    """A line that holds the text that was looked for.

    Attributes:
        line: Its number, from 1.
        content: Its first 4 KiB, without its ending, with U+FFFD for what is not UTF-8.
    """

    path: str
    line: int
    content: str


class WriteEntry(TypedDict):
    """A file for `write_files`. The default mode is an existing file's, else 0o644."""

    path: Path
    data: Data
    mode: NotRequired[int]


class Filesystem:
    """The files of a volume, or of a sandbox, where a relative path is under `/home/user`."""

    def __init__(self, connect: Callable[[], files.Filesystem]) -> None:
        self._connect = connect
        self._files = connect()

    @host_call
    def as_user(self, user: str) -> "Filesystem":
        """The same files as another user, who then owns what is created."""
        other = Filesystem(self._connect)
        other._files.set_user(text(user))
        return other

    @overload
    def read(
        self, path: Path, format: Literal["text"] = "text", *, max_bytes: int = ...
    ) -> str: ...

    @overload
    def read(self, path: Path, format: Literal["bytes"], *, max_bytes: int = ...) -> bytes: ...

    def read(self, path: Path, format: Format = "text", *, max_bytes: int = MAX_U32) -> str | bytes:
        """Returns a whole file, of any size that fits the plugin's memory.

        Raises:
            LimitError: `file.too-large`, if it is larger than `max_bytes`.
            InvalidError: `file.not-text`, if text was asked for and it is not UTF-8.
        """
        try:
            content = self._read_at_once(path, min(unsigned(max_bytes), MAX_CALL_BYTES))
        except LimitError as error:
            if error.code != TOO_LARGE or max_bytes <= MAX_CALL_BYTES:
                raise
            content = self._read_in_chunks(path, max_bytes)
        return formatted(path, content, format)

    @host_call
    def _read_at_once(self, path: Path, max_bytes: int) -> bytes:
        return self._files.read(text(path), max_bytes)

    def _read_in_chunks(self, path: Path, max_bytes: int) -> bytes:
        content = io.BytesIO()
        with self.open(path, "rb") as reader:
            while chunk := reader.read(CHUNK_BYTES):
                if content.tell() + len(chunk) > max_bytes:
                    raise LimitError(TOO_LARGE, f"{path}: larger than {max_bytes} bytes")
                content.write(chunk)
        return content.getvalue()

    @host_call
    def read_files(self, paths: Iterable[Path]) -> builtins.list[bytes | SandplugError]:
        """Reads several files at once, within 16 MiB in all: for each, its bytes or its error."""
        results = self._files.read_many(texts(paths), MAX_CALL_BYTES)
        return [error_of(it.value) if isinstance(it, Err) else it.value for it in results]

    @host_call
    def write(self, path: Path, data: Data) -> None:
        """Creates or replaces a file of any size, and creates its parents."""
        content = binary(data)
        if len(content) <= MAX_CALL_BYTES:
            self._files.write(text(path), content)
        else:
            with self.open(path, "wb") as writer:
                writer.write(content)

    @host_call
    def write_files(self, entries: Iterable[WriteEntry]) -> None:
        """Writes several files at once, within 16 MiB in all. If one is denied, none is written.

        Any other failure spares the rest. The first is raised, with a note for each later one.
        """
        _raise_failures(self._files.write_many([_new_file(entry) for entry in entries]))

    @overload
    def open(self, path: Path, mode: Literal["r", "w"] = "r") -> io.TextIOWrapper: ...

    @overload
    def open(self, path: Path, mode: Literal["rb"]) -> Reader: ...

    @overload
    def open(self, path: Path, mode: Literal["wb"]) -> io.BufferedWriter: ...

    @host_call
    def open(self, path: Path, mode: str = "r") -> io.IOBase:
        """Streams a file of any size. Text is UTF-8. A written file is whole once it is closed."""
        stream: Reader | io.BufferedWriter
        if mode in ("r", "rb"):
            stream = Reader(self._files.open_reader(text(path)))
        elif mode in ("w", "wb"):
            stream = io.BufferedWriter(RawWriter(self._files.open_writer(text(path))), 64 << 10)
        else:
            raise ValueError(f"the mode must be r, rb, w or wb, not {mode!r}")
        return stream if "b" in mode else io.TextIOWrapper(stream, encoding="utf-8")

    @host_call
    def list(self, path: Path, depth: int = 1) -> builtins.list[EntryInfo]:
        """Lists a folder to `depth` levels, sorted by path. The most is 100,000 entries."""
        return [info_of(entry) for entry in self._files.list_dir(text(path), unsigned(depth))]

    @host_call
    def get_info(self, path: Path) -> EntryInfo:
        """Describes a path."""
        return info_of(self._files.stat(text(path)))

    @host_call
    def exists(self, path: Path) -> bool:
        """Whether `get_info` would find it."""
        return self._files.exists(text(path))

    @host_call
    def make_dir(self, path: Path) -> None:
        """Creates a folder and its parents. Succeeds if the folder exists."""
        self._files.make_dir(text(path))

    @host_call
    def rename(self, old_path: Path, new_path: Path) -> None:
        """Moves a path, replacing a file at `new_path` and creating its parents."""
        self._files.rename(text(old_path), text(new_path))

    @host_call
    def remove(self, path: Path, *, recursive: bool = False) -> None:
        """Removes a path. A folder that is not empty needs `recursive`."""
        self._files.remove(text(path), bool(recursive))

    @host_call
    def chmod(self, path: Path, mode: int) -> None:
        """Sets the permission bits, such as 0o755."""
        self._files.chmod(text(path), unsigned(mode))

    @host_call
    def find_text(self, path: Path, needle: str, *, limit: int = 1000) -> builtins.list[TextMatch]:
        """The first `limit` lines, and at most 1,000, that hold `needle`, in a folder's tree.

        Links are not followed, and what cannot be read is skipped. Binary files may be too.
        """
        matches = self._files.find_text(text(path), text(needle), unsigned(limit))
        return [TextMatch(it.path, it.line, it.content) for it in matches]

    @host_call
    def find_names(self, path: Path, pattern: str) -> builtins.list[str]:
        """The paths under a folder whose last part fits a pattern with `*` and `?`, sorted."""
        return self._files.find_names(text(path), text(pattern))

    @host_call
    def replace_text(self, paths: Iterable[Path], old: str, new: str) -> None:
        """Replaces every `old` in each file. Needs `files.read` too. Fails like `write_files`."""
        _raise_failures(self._files.replace_text(texts(paths), text(old), text(new)))

    @host_call
    def watch_dir(self, path: Path, *, recursive: bool = False) -> Watcher:
        """Reports the changes under a folder from now on."""
        return Watcher(self._files.watch(text(path), bool(recursive)))


def info_of(entry: files.Entry) -> EntryInfo:
    kind, modified = cast(EntryType, entry.kind.name.lower()), moment(entry.modified_at_millis)
    return EntryInfo(entry.name, entry.path, kind, entry.size, entry.mode, modified, entry.target)


def formatted(
    name: Path, content: bytes, format: Format, code: str = "file.not-text"
) -> str | bytes:
    if format == "bytes":
        return content
    if format != "text":
        raise ValueError(
            f"the format must be text or bytes, not {format!r}; `files.open` gives a stream"
        )
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise InvalidError(code, f"{name} is not UTF-8 text") from None


def _raise_failures(results: Iterable[Result[None, Failure]]) -> None:
    if failures := [result.value for result in results if isinstance(result, Err)]:
        error = error_of(failures[0])
        for later in failures[1:]:
            error.add_note(later.message)
        raise error


def _new_file(entry: WriteEntry) -> files.NewFile:
    known(entry, WriteEntry.__required_keys__ | WriteEntry.__optional_keys__)
    mode = unsigned(entry["mode"]) if "mode" in entry else None
    return files.NewFile(text(entry["path"]), binary(entry["data"]), mode)

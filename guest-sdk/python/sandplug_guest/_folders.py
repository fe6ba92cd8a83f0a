"""Folders of the host that the embedder has granted by name."""

import builtins
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, overload

from wit_world.imports import folders

from ._files import EntryInfo, Filesystem, Format, formatted, info_of
from ._host import MAX_CALL_BYTES, Data, Handle, Path, binary, host_call, text, texts


@dataclass(frozen=True)
class Copied:
    """What a copy moved: the number of files and links, and their size together."""

    files: int
    bytes: int


@dataclass(frozen=True)
class CopiedRepository(Copied):
    """Also the first 100 paths that git ignores and that were left out."""

    ignored: list[str]


class Folder(Handle[folders.Folder]):
    """A granted folder. Paths are relative to it, and cannot leave it."""

    @staticmethod
    @host_call
    def open(name: str) -> "Folder":
        """Opens the folder that the embedder has granted under this name."""
        return Folder(folders.open(text(name)))

    @overload
    def read(self, path: Path, format: Literal["text"] = "text") -> str: ...

    @overload
    def read(self, path: Path, format: Literal["bytes"]) -> bytes: ...

    @host_call
    def read(self, path: Path, format: Format = "text") -> str | bytes:
        """Returns a whole file of up to 16 MiB."""
        return formatted(path, self._live.read(text(path), MAX_CALL_BYTES), format)

    @host_call
    def write(self, path: Path, data: Data) -> None:
        """Creates or replaces a file, and creates its parents."""
        self._live.write(text(path), binary(data))

    @host_call
    def list(self, path: Path = ".") -> builtins.list[EntryInfo]:
        """Lists one level of a folder, sorted by name."""
        return [info_of(entry) for entry in self._live.list_dir(text(path))]

    @host_call
    def copy_to_sandbox(
        self, source: Path, files: Filesystem, destination: Path, *, exclude: Iterable[str] = ()
    ) -> Copied:
        """Copies a file or a tree in, without what the `.gitignore`-style patterns match."""
        copied = self._live.copy_to_sandbox(
            text(source), files._files, text(destination), _options(exclude)
        )
        return Copied(copied.files, copied.bytes)

    @host_call
    def copy_repository_to_sandbox(
        self,
        source: Path,
        files: Filesystem,
        destination: Path,
        *,
        exclude: Iterable[str] = (),
        include_ignored: bool = False,
    ) -> CopiedRepository:
        """Like `copy_to_sandbox`, without what git ignores and does not track.

        Each `.git` goes in with its history, and without credentials, hooks or reflogs.
        """
        done = self._live.copy_repository_to_sandbox(
            text(source), files._files, text(destination), _options(exclude), bool(include_ignored)
        )
        return CopiedRepository(done.copied.files, done.copied.bytes, done.ignored)

    @host_call
    def copy_from_sandbox(
        self, files: Filesystem, source: Path, destination: Path, *, exclude: Iterable[str] = ()
    ) -> Copied:
        """Copies a file or a tree out. Strips setuid bits, and refuses links that leave it."""
        copied = self._live.copy_from_sandbox(
            files._files, text(source), text(destination), _options(exclude)
        )
        return Copied(copied.files, copied.bytes)


def _options(exclude: Iterable[str]) -> folders.CopyOptions:
    options = folders.CopyOptions()
    for pattern in texts(exclude):
        options.exclude(pattern)
    return options

"""A read-only copy of the modules and their data, since a built plugin has no disk."""

import builtins
import errno
import io
import os
import posix
import stat
import tokenize
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, Self

# Each file's size and packed content, by its path.
_files: dict[str, tuple[int, bytes]] = {}
_folders: dict[str, set[str]] = {}
_is_sealed = False


def add(path: str) -> None:
    content = Path(path).read_bytes()
    _files[path] = (len(content), zlib.compress(content, 1))
    while path != "/":
        path, name = os.path.split(path)
        _folders.setdefault(path, set()).add(name)


def seal() -> None:
    """From now on, only the copy exists."""
    global _is_sealed
    _is_sealed = True


def install() -> None:
    """This comes before any import, since a module may keep its own name for `open`."""
    builtins.open = io.open = vars(tokenize)["_builtin_open"] = _instead_of(io.open, _open)
    for name, function in _OS_FUNCTIONS.items():
        vars(os)[name] = vars(posix)[name] = _instead_of(getattr(os, name), function)
    read = SourceFileLoader.get_data
    SourceFileLoader.get_data = (  # type: ignore[method-assign]
        lambda self, path: _read(_whole(path)) if _is_sealed else read(self, path)
    )


class _instead_of:  # noqa: N801
    """No function, so that like a built-in it is not bound when it is a class's attribute."""

    def __init__(self, real: Callable[..., Any], copy: Callable[..., Any]) -> None:
        self._real, self._copy, self.__name__ = real, copy, real.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:  # noqa: ANN401
        if not _is_sealed or (args and isinstance(args[0], int)):
            return self._real(*args, **options)
        return self._copy(*args, **options)


def _whole(path: Any) -> str:  # noqa: ANN401
    return os.path.normpath(Path(Path.cwd(), os.fsdecode(path)))


def _missing(path: str) -> OSError:
    error = FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    error.add_note(
        "A plugin holds only its packages' files, and project files that its code names "
        "and git does not ignore."
    )
    return error


def _read(path: str) -> bytes:
    if path not in _files:
        raise _missing(path)
    return zlib.decompress(_files[path][1])


def _open(
    file: object,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *_: object,
    **__: object,
) -> io.IOBase:
    path = _whole(file)
    if set(mode) - set("rbt"):
        raise OSError(errno.EROFS, "a plugin can write only to a sandbox or a granted folder", path)
    content = io.BytesIO(_read(path))
    content.name = path
    reader = io.BufferedReader(content)
    return reader if "b" in mode else io.TextIOWrapper(reader, encoding or "utf-8", errors, newline)


def _stat(path: object, **_: object) -> os.stat_result:
    whole = _whole(path) if path else ""
    if whole not in _files and whole not in _folders:
        raise _missing(whole)
    kind, size = (stat.S_IFREG, _files[whole][0]) if whole in _files else (stat.S_IFDIR | 0o111, 0)
    return os.stat_result((kind | 0o444, hash(whole), 0, 1, 0, 0, size, 0, 0, 0))


def _access(path: object, mode: int, **_: object) -> bool:
    with suppress(OSError):
        return bool(_stat(path)) and not mode & os.W_OK
    return False


def _listdir(path: object = ".") -> list[str]:
    if _whole(path) not in _folders:
        raise _missing(_whole(path))
    return sorted(_folders[_whole(path)])


class _Entry:
    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)  # noqa: PTH118

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: object) -> bool:
        return _whole(self.path) in _folders

    def is_file(self, **_: object) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: object) -> os.stat_result:
        return _stat(self.path)


class _Scan(Iterator[_Entry]):
    def __init__(self, path: Any = ".") -> None:  # noqa: ANN401
        self._entries = iter([_Entry(os.fsdecode(path), name) for name in _listdir(path)])

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __exit__ = close


_OS_FUNCTIONS: dict[str, Callable[..., object]] = {
    "access": _access,
    "listdir": _listdir,
    "lstat": _stat,
    "scandir": _Scan,
    "stat": _stat,
}

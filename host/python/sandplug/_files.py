"""A sandbox's files."""

import io
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from ._bridge import Answer, Request, as_bytes, nothing, plain
from ._hooks import Hooks
from ._native import Handle
from ._records import Copied, Entry, TextMatch, each, one
from ._streams import Reader, Watch, Writer
from ._twins import blocking, twin

T = TypeVar("T")
HostPath = str | os.PathLike[str]
# `list` is a method below.
Entries = list[Entry]
Matches = list[TextMatch]
Paths = list[str]


class FileCalls:
    """The part of `Sandbox` that uses files. A relative path starts at `/home/user`."""

    _handle: Handle

    @blocking
    def read(
        self, path: str, *, max_bytes: int | None = None, user: str | None = None
    ) -> Request[bytes]:
        """Reads a file of up to `max_bytes`. Default: 256 MiB."""
        # `getvalue` copies nothing, so the file is never in memory twice.
        content = io.BytesIO()
        request = self._file(
            "readPieces", user, lambda _: content.getvalue(), path=path, maxBytes=max_bytes
        )
        request.hooks = Hooks(on_stdout=content.write)
        return request

    @blocking
    def write(self, path: str, content: str | bytes, *, user: str | None = None) -> Request[None]:
        """Writes a file, and makes its folders. A write that fails leaves the old content."""
        request = self._file("write", user, nothing, path=path)
        request.content = as_bytes(content)
        return request

    @blocking
    def read_stream(self, path: str, *, user: str | None = None) -> Request[Reader]:
        """Opens a file of any size."""
        return self._file("readStream", user, Reader, path=path)

    @blocking
    def write_stream(self, path: str, *, user: str | None = None) -> Request[Writer]:
        """Begins to write a file of any size."""
        return self._file("writeStream", user, Writer, path=path)

    @blocking
    def watch(
        self, path: str, *, recursive: bool = False, user: str | None = None
    ) -> Request[Watch]:
        """Reports the changes in a folder, from the moment that this returns."""
        return self._file("watch", user, Watch, path=path, recursive=recursive)

    @blocking
    def stat(self, path: str, *, user: str | None = None) -> Request[Entry]:
        """Describes a path. A link is not followed."""
        return self._file("stat", user, one(Entry), path=path)

    @blocking
    def exists(self, path: str, *, user: str | None = None) -> Request[bool]:
        """Whether `stat` would find it."""
        return self._file("exists", user, plain, path=path)

    @blocking
    def list(self, path: str = ".", *, depth: int = 1, user: str | None = None) -> Request[Entries]:
        """Lists a folder to `depth` levels, sorted by path."""
        return self._file("list", user, each(Entry), path=path, depth=depth)

    @blocking
    def make_dir(self, path: str, *, user: str | None = None) -> Request[None]:
        """Makes a folder and its parents. It succeeds if the folder exists."""
        return self._file("makeDir", user, nothing, path=path)

    @blocking
    def rename(self, path: str, destination: str, *, user: str | None = None) -> Request[None]:
        """Moves a path, and replaces a file at `destination`."""
        return self._file("rename", user, nothing, path=path, destination=destination)

    @blocking
    def remove(
        self, path: str, *, recursive: bool = False, user: str | None = None
    ) -> Request[None]:
        """Removes a path. A folder that is not empty needs `recursive`."""
        return self._file("remove", user, nothing, path=path, recursive=recursive)

    @blocking
    def chmod(self, path: str, mode: int, *, user: str | None = None) -> Request[None]:
        """Sets the permission bits."""
        return self._file("chmod", user, nothing, path=path, mode=mode)

    @blocking
    def symlink(self, path: str, target: str, *, user: str | None = None) -> Request[None]:
        """Makes `path` a link to `target`."""
        return self._file("symlink", user, nothing, path=path, target=target)

    @blocking
    def find_text(
        self, path: str, text: str, *, max_matches: int = 1000, user: str | None = None
    ) -> Request[Matches]:
        """The first lines that hold `text`, in the files under a folder."""
        return self._file(
            "findText", user, each(TextMatch), path=path, text=text, maxMatches=max_matches
        )

    @blocking
    def find_names(self, path: str, pattern: str, *, user: str | None = None) -> Request[Paths]:
        """The paths under a folder whose last part fits a pattern with `*` and `?`."""
        return self._file("findNames", user, plain, path=path, pattern=pattern)

    @blocking
    def replace_text(
        self, path: str, old: str, new: str, *, user: str | None = None
    ) -> Request[None]:
        """Replaces every `old` in a file."""
        return self._file("replaceText", user, nothing, path=path, old=old, new=new)

    @blocking
    def copy_in(
        self,
        host_path: HostPath,
        path: str,
        *,
        exclude: Sequence[str] = (),
        user: str | None = None,
    ) -> Request[Copied]:
        """Copies a file or a tree of this machine to `path`. `exclude` is as in a `.gitignore`."""
        source = os.fspath(host_path)
        return self._file("copyIn", user, one(Copied), hostPath=source, path=path, exclude=exclude)

    @blocking
    def copy_out(
        self,
        path: str,
        host_path: HostPath,
        *,
        exclude: Sequence[str] = (),
        user: str | None = None,
    ) -> Request[Copied]:
        """Copies a file or a tree to `host_path`. It refuses a link that would lead out of it."""
        target = os.fspath(host_path)
        return self._file("copyOut", user, one(Copied), path=path, hostPath=target, exclude=exclude)

    aread = twin(read)
    awrite = twin(write)
    aread_stream = twin(read_stream)
    awrite_stream = twin(write_stream)
    awatch = twin(watch)
    astat = twin(stat)
    aexists = twin(exists)
    alist = twin(list)
    amake_dir = twin(make_dir)
    arename = twin(rename)
    aremove = twin(remove)
    achmod = twin(chmod)
    asymlink = twin(symlink)
    afind_text = twin(find_text)
    afind_names = twin(find_names)
    areplace_text = twin(replace_text)
    acopy_in = twin(copy_in)
    acopy_out = twin(copy_out)

    def _file(
        self, name: str, user: str | None, result: Callable[[Answer], T], **arguments: object
    ) -> Request[T]:
        body = {"sandbox": {"files": {"user": user, "operation": {name: arguments}}}}
        return Request(body, [self._handle], result)

"""A workspace for Pydantic AI, and a plugin's tools as a toolset."""

import asyncio
import errno
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from typing import Any, Unpack

from . import (
    DeadlineError,
    Entry,
    Host,
    InputError,
    Instance,
    ProviderError,
    Sandbox,
    SandboxOptions,
    Tool,
    ToolError,
    TrapError,
)
from ._extras import require
from ._reopen import is_gone, options_for, reopen

with require("pydantic-ai"):
    import pydantic_ai
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ModelRetry, ToolFailed
    from pydantic_ai.tools import ToolAnnotations
    from pydantic_ai.workspaces import (
        CommandResult,
        FileEntry,
        WorkspaceCommand,
        WorkspaceError,
        WorkspaceOutputLimitError,
        WorkspaceRef,
        WorkspaceTimeoutError,
        WorkspaceUnavailableError,
    )
    from pydantic_ai.workspaces.protocol import validate_timeout

__all__ = ["SandplugBackend", "SandplugWorkspace", "toolset"]

_HOME = "/home/user"
_MAX_OUTPUT = 16 << 20
_MAX_LINKS = 40
_ERRNO = {
    "file.not-found": errno.ENOENT,
    "file.exists": errno.EEXIST,
    "file.not-empty": errno.ENOTEMPTY,
    "file.is-dir": errno.EISDIR,
    "file.not-dir": errno.ENOTDIR,
    "file.invalid": errno.EINVAL,
    "file.permission": errno.EACCES,
    "file.disk-full": errno.ENOSPC,
    "file.too-large": errno.EFBIG,
}


def _provider(host: Host) -> str:
    return f"sandplug-{host.provider}"


class SandplugBackend:
    """A workspace in a sandbox, which the first operation creates or finds by `ref`.

    The end of a run leaves the sandbox. It ends at `destroy`, or expires after this object goes.
    """

    def __init__(
        self,
        host: Host | None = None,
        *,
        ref: WorkspaceRef | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._host = host or Host()
        self._options = options_for("pydantic-ai", options)
        if ref is not None and ref.provider != _provider(self._host):
            raise ValueError(f"`ref` is for {ref.provider}, not for {_provider(self._host)}")
        self._ref = ref
        self._opening: asyncio.Task[Sandbox] | None = None
        self._working_dir: str | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        """Names the sandbox, once there is one."""
        return self._ref

    async def sandbox(self) -> Sandbox:
        """The sandbox itself, for what a workspace has no method for."""
        opening = self._opening
        if opening is None or (opening.done() and (opening.cancelled() or opening.exception())):
            opening = self._opening = asyncio.create_task(self._open())
        # All callers share one create, which a cancelled caller must not lose.
        return await asyncio.shield(opening)

    async def destroy(self) -> None:
        """Ends the sandbox, if there is one."""
        if self._ref or (self._opening and not self._opening.done()):
            with suppress(WorkspaceUnavailableError):
                async with self._using() as sandbox:
                    await sandbox.adestroy()

    async def working_dir(self) -> str:
        if self._working_dir is None:
            self._working_dir = await self.realpath(_HOME)
        return self._working_dir

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,  # noqa: ASYNC109 (the framework's signature)
    ) -> CommandResult:
        return await self.run_in_directory(
            command, cwd=_HOME, shell=shell, env=env, timeout=timeout
        )

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,  # noqa: ASYNC109 (the framework's signature)
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("give a string with `shell=True`, or a list of arguments without it")
        validate_timeout(timeout)
        argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
        async with self._using() as sandbox:
            ran = await sandbox.arun(
                argv, cwd=cwd, env=env or {}, timeout=timeout, max_output=_MAX_OUTPUT
            )
            if ran.signal is not None and not ran.timed_out:
                # Destroying a sandbox also kills its commands.
                await sandbox.ainfo()
        stdout, stderr = ran.stdout.decode(errors="replace"), ran.stderr.decode(errors="replace")
        if ran.timed_out:
            message = f"the command was killed after {timeout} seconds"
            raise WorkspaceTimeoutError(message, stdout=stdout, stderr=stderr)
        if ran.dropped_bytes:
            message = f"the command wrote more than {_MAX_OUTPUT} bytes; send its output to a file"
            raise WorkspaceOutputLimitError(
                message, limit=_MAX_OUTPUT, stdout=stdout, stderr=stderr
            )
        if ran.interrupted:
            raise WorkspaceError("the connection dropped, so some of the command's output is lost")
        exit_code = 128 + (ran.signal or 0) if ran.exit_code is None else ran.exit_code
        return CommandResult(exit_code=exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        entry = await self.stat(path)
        if entry.size is None and not entry.is_dir:
            # E2B would wait for a FIFO's writer.
            raise OSError(errno.EINVAL, "not a regular file", path)
        async with self._using() as sandbox:
            return await sandbox.aread(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using() as sandbox:
            await sandbox.awrite(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._using() as sandbox:
            entry = await sandbox.astat(path)
            if entry.kind == "symlink":
                entry = await sandbox.astat(await self.realpath(path))
        return _file_entry(path, entry)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._using() as sandbox:
            entries = await sandbox.alist(path)
        listed = []
        for entry in entries:
            found = _file_entry(posixpath.join(path, posixpath.basename(entry.path)), entry)
            if entry.kind == "symlink":
                # A link that leads nowhere is listed as a file.
                with suppress(OSError):
                    found = await self.stat(found.path)
            listed.append(found)
        return listed

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return False
            raise
        return True

    async def make_dir(self, path: str) -> None:
        async with self._using() as sandbox:
            await sandbox.amake_dir(path)

    async def remove(self, path: str) -> None:
        folder, name = posixpath.split(posixpath.normpath(path))
        target = posixpath.join(await self.realpath(folder), name)
        if posixpath.commonpath([target, await self.working_dir()]) == target:
            raise ValueError(f"{path} holds the working folder, and cannot be removed")
        async with self._using() as sandbox:
            await sandbox.aremove(target, recursive=True)

    async def move(self, src: str, dst: str) -> None:
        async with self._using() as sandbox:
            await sandbox.arename(src, dst)

    async def realpath(self, path: str) -> str:
        resolved, names, links = "/", path.split("/"), 0
        while names:
            step, target = posixpath.normpath(posixpath.join(resolved, names.pop(0))), None
            with suppress(FileNotFoundError, NotADirectoryError):
                async with self._using() as sandbox:
                    target = (await sandbox.astat(step)).target
            if target is None:
                resolved = step
                continue
            links += 1
            if links > _MAX_LINKS:
                raise OSError(errno.ELOOP, "too many levels of symbolic links", path)
            names = target.split("/") + names
            if target.startswith("/"):
                resolved = "/"
        return resolved

    async def _open(self) -> Sandbox:
        if self._ref is None:
            created = await self._host.acreate_sandbox(**self._options)
            self._ref = WorkspaceRef(provider=_provider(self._host), id=created.id)
            return created
        if found := await reopen(self._host, self._ref.id, self._options):
            return found
        raise WorkspaceUnavailableError(f"sandbox {self._ref.id} was destroyed, or has expired")

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[Sandbox]:
        """Gives the sandbox, and turns its errors into those that the framework expects."""
        sandbox = await self.sandbox()
        try:
            yield sandbox
        except ProviderError as error:
            if is_gone(error):
                raise WorkspaceUnavailableError(str(error)) from error
            if error.code.startswith("file."):
                raise OSError(_ERRNO.get(error.code, errno.EIO), str(error)) from error
            if error.kind == "invalid":
                raise ValueError(str(error)) from error
            raise


def _file_entry(path: str, entry: Entry) -> FileEntry:
    size = entry.size if entry.kind == "file" else None
    return FileEntry(
        name=posixpath.basename(path), path=path, is_dir=entry.kind == "dir", size=size
    )


class SandplugWorkspace(AbstractCapability[Any]):
    """Gives each run a sandbox: the one that its history names, or else a new one."""

    def __init__(self, host: Host | None = None, **options: Unpack[SandboxOptions]) -> None:
        super().__init__()
        self._host = host or Host()
        self._options = options_for("pydantic-ai", options)

    def backend(self, ref: WorkspaceRef | None = None) -> SandplugBackend:
        """The backend for a run's `ref`, with which to read its files or destroy it."""
        return SandplugBackend(self._host, ref=ref, **self._options)

    def get_workspace(
        self, ctx: pydantic_ai.RunContext[Any], *, ref: WorkspaceRef | None
    ) -> SandplugBackend | None:
        return self.backend(ref) if ref is None or ref.provider == _provider(self._host) else None

    @classmethod
    def get_serialization_name(cls) -> None:
        """A host can't be written in an agent's spec."""


def toolset(instance: Instance) -> pydantic_ai.FunctionToolset[Any]:
    """The tools of an instance, which stays yours to close. The model reads a tool's failure."""

    def adapt(tool: Tool) -> pydantic_ai.Tool[Any]:
        async def call(**input: object) -> object:
            try:
                return await instance.acall(tool.name, input)
            except InputError as error:
                raise ModelRetry(f"{error.code}: {error}") from error
            except (ToolError, DeadlineError, TrapError) as error:
                raise ToolFailed(f"{error.code}: {error}") from error

        hints = ToolAnnotations(
            read_only=tool.annotations.get("readOnlyHint"),
            destructive=tool.annotations.get("destructiveHint"),
            idempotent=tool.annotations.get("idempotentHint"),
            open_world=tool.annotations.get("openWorldHint"),
        )
        schema = deepcopy(tool.portable_input_schema)
        # An instance's calls take turns, so they should come in the model's order.
        return pydantic_ai.Tool.from_schema(
            call, tool.name, tool.description, schema, sequential=True, annotations=hints
        )

    return pydantic_ai.FunctionToolset([adapt(tool) for tool in instance.plugin.tools])

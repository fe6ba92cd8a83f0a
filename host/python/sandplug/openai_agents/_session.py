"""A session of the SDK, in one sandbox."""

# The SDK sets the signatures that take a timeout.
# ruff: noqa: ASYNC109

import asyncio
import io
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from agents.sandbox import Manifest, errors
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState, pty_types
from agents.sandbox.session.tar_workspace import validate_workspace_tar_for_extraction
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import UnsafeTarMemberError, prepare_tar_bytes_for_hydration

from .. import Host, ProviderError, Sandbox
from .._reopen import is_gone
from ._processes import RunningCommand, exit_code

_ROOT_ONLY = ("groupadd", "useradd", "usermod", "chgrp")
_OPTIONAL_HEADERS = {"x-daytona-skip-preview-warning"}


class SandplugSandboxSessionState(SandboxSessionState):
    """What is stored to resume a session."""

    type: Literal["sandplug"] = "sandplug"
    version: Literal[1] = 1
    provider: str
    sandbox_id: str | None = None
    pause_on_exit: bool = False


def check_manifest(host: Host, manifest: Manifest) -> None:
    """Refuses what a sandbox can't give."""
    for mount, path in manifest.mount_targets():
        name = type(mount).__name__
        raise ValueError(f"{name} at {path} is not supported: copy its files in with LocalDir")
    for grant in manifest.extra_path_grants:
        if grant.host_path is not None:
            raise ValueError(f"`host_path` for {grant.path} is not supported: use LocalDir")
    if (manifest.users or manifest.groups) and not host.supports("users.separate"):
        raise ValueError(
            "`users`, `groups` and `run_as` need a provider with `users.separate`, "
            f"which `{host.provider}` lacks here"
        )


def _name(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user


@contextmanager
def _running(command: Sequence[str | Path]) -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        raise errors.ExecTransportError(command=command, message=str(error), cause=error) from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        if error.code == "file.not-found":
            raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
        raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (ProviderError, UnsafeTarMemberError) as error:
        raise errors.WorkspaceArchiveWriteError(
            path=path, message=str(error), cause=error
        ) from error


class SandplugSandboxSession(BaseSandboxSession):
    """Made by `SandplugSandboxClient`."""

    state: SandplugSandboxSessionState

    def __init__(
        self, host: Host, sandbox: Sandbox, state: SandplugSandboxSessionState, *, resumed: bool
    ) -> None:
        self.state = state
        self._host = host
        self._sandbox = sandbox
        self._commands: dict[int, RunningCommand] = {}
        self._is_shut_down = False
        self._set_start_state_preserved(resumed)

    async def running(self) -> bool:
        # The runner starts a session that it is lent only if this is false.
        if self._is_shut_down or not self.state.workspace_root_ready:
            return False
        try:
            return (await self._sandbox.ainfo()).state == "running"
        except ProviderError as error:
            if is_gone(error):
                return False
            raise

    async def _ensure_backend_started(self) -> None:
        if self._is_shut_down:
            message = "this session has ended; give its state to the client's `resume`"
            raise errors.WorkspaceStartError(path=self._workspace_root_path(), message=message)

    async def _prepare_backend_workspace(self) -> None:
        make = ["mkdir", "-p", "--", self.state.manifest.root]
        with _running(make):
            if (await self._sandbox.arun(make)).exit_code == 0:
                return
            script = 'mkdir -p -- "$1" && chown user: -- "$1"'
            ran = await self._sandbox.arun(["sh", "-c", script, "sh", make[-1]], user="root")
        if ran.exit_code != 0:
            reason = ran.stderr.decode(errors="replace").strip()
            message = f"{reason}; give the manifest a `root` under /home/user"
            raise errors.WorkspaceStartError(path=self._workspace_root_path(), message=message)

    async def _after_start_failed(self) -> None:
        # `async with` closes nothing that failed to start. A used sandbox has work to keep.
        if not (self._workspace_state_preserved_on_start() or self.state.workspace_root_ready):
            await self._sandbox.adestroy()
            self._is_shut_down = True

    async def _shutdown_backend(self) -> None:
        if self._is_shut_down:
            return
        try:
            await (self._sandbox.apause() if self.state.pause_on_exit else self._sandbox.adestroy())
        except ProviderError as error:
            if not is_gone(error):
                raise
        self._is_shut_down = True

    async def _validate_manifest_application(
        self,
        *,
        only_ephemeral: bool = False,
        manifest: Manifest | None = None,
        session_running: bool | None = None,
    ) -> None:
        check_manifest(self._host, manifest or self.state.manifest)
        await super()._validate_manifest_application(
            only_ephemeral=only_ephemeral, manifest=manifest, session_running=session_running
        )

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        # The SDK would change user by `sudo`, which an image need not have.
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        return await self._exec_internal(*argv, timeout=timeout, user=_name(user))

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None, user: str | None = None
    ) -> ExecResult:
        manifest, argv = self.state.manifest, [str(word) for word in command]
        env = await manifest.environment.resolve()
        with _running(command):
            ran = await self._sandbox.arun(
                argv, cwd=manifest.root, env=env, user=user, timeout=timeout
            )
        if ran.timed_out:
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        if ran.dropped_bytes or ran.interrupted:
            cause = "it wrote more than 8 MiB" if ran.dropped_bytes else "the connection dropped"
            message = f"some of the command's output is lost, because {cause}; send it to a file"
            raise errors.ExecTransportError(command=command, message=message, retryable=False)
        return ExecResult(stdout=ran.stdout, stderr=ran.stderr, exit_code=exit_code(ran))

    async def _exec_checked_nonzero(self, *command: str | Path) -> ExecResult:
        # The SDK sets up a manifest's accounts as if every command ran as root.
        user = "root" if command[0] in _ROOT_ONLY else None
        result = await self._exec_internal(*command, user=user)
        if not result.ok():
            raise errors.ExecNonZeroError(result, command=command)
        if command[0] == "useradd":
            # On `base` that succeeds, but nothing can run as the user. Say so at the start.
            await self._exec_internal("true", user=str(command[-1]))
        return result

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        manifest = self.state.manifest
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        env = await manifest.environment.resolve()
        if len(self._commands) >= pty_types.PTY_PROCESSES_MAX:
            await self._commands.pop(next(iter(self._commands))).kill()
        start = self._sandbox.aopen_terminal if tty else self._sandbox.aspawn
        with _running(command):
            process = await start(
                argv, cwd=manifest.root, env=env, user=_name(user), timeout=timeout
            )
            id = pty_types.allocate_pty_process_id(set(self._commands))
            self._commands[id] = running = RunningCommand(id, process, tty=tty)
            wait = 10_000 if yield_time_s is None else round(yield_time_s * 1000)
            wait = pty_types.clamp_pty_yield_time_ms(wait)
            return await self._update(running, wait, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        running = self._resolve_pty_session_entry(
            pty_processes=self._commands, session_id=session_id
        )
        # The one that was used longest ago is the first to make room.
        self._commands[session_id] = self._commands.pop(session_id)
        wait = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=round((yield_time_s or 0) * 1000), input_empty=not chars
        )
        with _running(["write_stdin"]):
            if chars:
                await running.write(chars)
            return await self._update(running, wait, max_output_tokens)

    async def _update(
        self, running: RunningCommand, wait_millis: int, max_tokens: int | None
    ) -> pty_types.PtyExecUpdate:
        update = await running.update(wait_millis, max_tokens)
        if update.process_id is None:
            self._commands.pop(running.id, None)
        return update

    async def pty_terminate_all(self) -> None:
        commands, self._commands = self._commands, {}
        await asyncio.gather(*(running.kill() for running in commands.values()))

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        path = await self._validate_path_access(path)
        with _reading(path):
            return io.BytesIO(await self._sandbox.aread(path.as_posix(), user=_name(user)))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        path, start = await self._validate_path_access(path), bytearray()
        with _reading(path):
            async with await self._sandbox.aread_stream(path.as_posix()) as reader:
                while len(start) < max_bytes and (chunk := await reader.aread()):
                    start += chunk
        return bytes(start[:max_bytes])

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        content = coerce_write_payload(path=path, data=data).stream.read()
        path = await self._validate_path_access(path, for_write=True)
        with _writing(path):
            await self._sandbox.awrite(path.as_posix(), content, user=_name(user))

    async def persist_workspace(self) -> io.IOBase:
        skipped = [f"--exclude=./{it.as_posix()}" for it in self._persist_workspace_skip_relpaths()]
        with _reading(self._workspace_root_path()):
            async with self._archive() as archive:
                await self._exec_checked_nonzero(
                    "tar", "--no-wildcards", *skipped, "-cf", archive, "."
                )
                return io.BytesIO(await self._sandbox.aread(archive))

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        content = coerce_write_payload(path=root, data=data).stream.read()
        with _writing(root):
            validate_workspace_tar_for_extraction(content, protected=set())
            async with self._archive() as archive:
                await self._sandbox.awrite(archive, prepare_tar_bytes_for_hydration(content))
                await self._exec_checked_nonzero("tar", "-xpf", archive)

    @asynccontextmanager
    async def _archive(self) -> AsyncIterator[str]:
        path = f"/tmp/workspace-{uuid.uuid4().hex}.tar"
        try:
            yield path
        finally:
            with suppress(ProviderError):
                await self._sandbox.aremove(path)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        unavailable = partial(
            errors.ExposedPortUnavailableError, port=port, exposed_ports=self.state.exposed_ports
        )
        try:
            way = await self._sandbox.aport_url(port)
        except ProviderError as error:
            raise unavailable(reason=error.code, cause=error) from error
        if needed := sorted(way.headers.keys() - _OPTIONAL_HEADERS):
            cause = ValueError(f"the port needs the headers {needed}; use `Sandbox.port_url`")
            raise unavailable(reason="needs_headers", cause=cause, retryable=False) from cause
        url = urlsplit(way.url)
        tls = url.scheme == "https"
        return ExposedPortEndpoint(url.hostname or "", url.port or (443 if tls else 80), tls)

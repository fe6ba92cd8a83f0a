"""Inspect's sandbox environment `sandplug`, which Inspect finds by its entry point."""

import errno
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, Literal, overload

from . import Daytona, Docker, E2b, Host, Local, ProviderError, Sandbox
from ._extras import require

with require("inspect"):
    import anyio
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxEnvironment,
        SandboxEnvironmentConfigType,
        SandboxEnvironmentLimits,
        SandboxTimeoutError,
        SandboxUnavailableError,
        SandboxUserUnsupportedError,
        is_dockerfile,
        sandboxenv,
    )
    from pydantic import BaseModel, Field

__all__ = ["SandplugConfig", "SandplugEnvironment"]

_PROVIDERS = {"local": Local, "docker": Docker, "e2b": E2b, "daytona": Daytona}
_LABELS = {"framework": "inspect"}
_COMPOSE_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"]
_ERRNOS = {
    "command.cwd": errno.ENOENT,
    "file.not-found": errno.ENOENT,
    "file.is-dir": errno.EISDIR,
    "file.not-dir": errno.ENOTDIR,
    "file.permission": errno.EACCES,
}
_CANNOT_EXECUTE = 126
# Inspect shows what `task_init` binds to that configuration's samples, and to its `task_cleanup`.
_running: ContextVar[set[Sandbox]] = ContextVar("sandplug_running")


def _default_provider() -> str:
    return os.environ.get("INSPECT_SANDPLUG_PROVIDER") or "local"


class SandplugConfig(BaseModel, frozen=True, extra="forbid"):
    """What each sample's sandbox is. Inspect writes this in its log, so put no secret here.

    The fields from `template` on are those of `Host.create_sandbox`.
    """

    provider: str = Field(default_factory=_default_provider)
    dockerfile: str | None = None
    build_allow: tuple[str, ...] = ("*",)
    """What the Dockerfile's steps may reach."""
    user: str | None = None
    """Who runs the commands and file calls that name no user."""
    workdir: str = "/home/user"
    template: str | None = None
    image: str | None = None
    env: dict[str, str] | None = None
    labels: dict[str, str] = {}
    lifetime: float = 900
    """How many seconds a sandbox outlasts Inspect, if nothing cleans it up."""
    cpus: int | None = None
    memory_mib: int | None = None
    disk_mib: int | None = None
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] | None = None

    def __hash__(self) -> int:
        """Inspect needs one, and the dictionaries have none."""
        return hash((self.provider, self.dockerfile, self.template, self.image))


def _parse(config: SandboxEnvironmentConfigType | None) -> SandplugConfig:
    if config is None:
        return SandplugConfig()
    if isinstance(config, SandplugConfig):
        if config.dockerfile and (config.image or config.template):
            raise ValueError("give only one of `dockerfile`, `image` and `template`")
        return config
    if isinstance(config, str) and is_dockerfile(config):
        return SandplugConfig(dockerfile=config)
    if isinstance(config, str) and not config.endswith((".yaml", ".yml")):
        return SandplugConfig(image=config)
    name = f"the Compose file {config}" if isinstance(config, str) else type(config).__name__
    raise ValueError(
        f"sandplug does not support {name}; give an image, a Dockerfile or a SandplugConfig"
    )


@cache
def _host(provider: str) -> Host:
    if provider not in _PROVIDERS:
        raise ValueError(f"there is no provider `{provider}`; use one of {', '.join(_PROVIDERS)}")
    return Host(_PROVIDERS[provider]())


def _template_of(dockerfile: str) -> str:
    """Each run builds the same name again, so it reuses the steps, and templates don't pile up."""
    return "inspect-" + hashlib.sha256(bytes(Path(dockerfile).resolve())).hexdigest()[:16]


async def _build(host: Host, dockerfile: str, allow: tuple[str, ...]) -> None:
    name, path = _template_of(dockerfile), anyio.Path(dockerfile)
    text, context = await path.read_text(), await path.parent.resolve()
    try:
        await host.abuild_template(name, text, context=context, allow=allow)
    except ProviderError as error:
        # Daytona replaces no template.
        if error.code != "template.exists":
            raise
        await host.adelete_template(name)
        await host.abuild_template(name, text, context=context, allow=allow)


@contextmanager
def _inspect_errors(path: str, user: str | None) -> Iterator[None]:
    """Raises the errors that Inspect shows to a model in place of ending the sample."""
    try:
        yield
    except ProviderError as error:
        if number := _ERRNOS.get(error.code):
            raise OSError(number, os.strerror(number), path) from error
        if error.code == "file.too-large":
            limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(limit, None) from error
        if error.code == "user.unknown" or (user and error.kind == "unsupported"):
            raise SandboxUserUnsupportedError(str(error)) from error
        if error.kind == "gone" or error.code == "sandbox.not-running":
            raise SandboxUnavailableError(str(error)) from error
        if error.kind == "timeout":
            raise SandboxTimeoutError(str(error), reason="no_response") from error
        raise


@sandboxenv(name="sandplug")
class SandplugEnvironment(SandboxEnvironment):
    """One sample's sandbox. `sandbox().as_type(SandplugEnvironment).sandbox` has the whole API."""

    def __init__(self, sandbox: Sandbox, config: SandplugConfig) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._config = config

    @classmethod
    def config_files(cls) -> list[str]:
        # A task's Compose file is found so that it is refused, and not passed over.
        return [*_COMPOSE_FILES, "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SandplugConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        parsed = _parse(config)
        host = _host(parsed.provider)
        if parsed.dockerfile:
            await _build(host, parsed.dockerfile, parsed.build_allow)
        _running.set(set())

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        parsed = _parse(config)
        own = {"provider", "dockerfile", "build_allow", "user", "workdir"}
        options = parsed.model_dump(exclude=own, exclude_none=True)
        options["labels"] |= _LABELS
        if parsed.dockerfile:
            options["template"] = _template_of(parsed.dockerfile)
        sandbox = await _host(parsed.provider).acreate_sandbox(keep_alive=True, **options)
        _running.get(set()).add(sandbox)
        return {"default": cls(sandbox, parsed)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            sandbox = environment.as_type(cls).sandbox
            with anyio.CancelScope(shield=True):
                await sandbox.adestroy()
            _running.get(set()).discard(sandbox)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        running = _running.get(set())
        while running:
            sandbox = running.pop()
            if cleanup:
                await sandbox.adestroy()
            else:
                print(f"Kept until it expires, or: inspect sandbox cleanup sandplug {sandbox.id}")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        host = _host(_default_provider())
        ids = [info.id for info in await host.alist_sandboxes(labels=_LABELS)]
        if id is not None and id not in ids:
            raise ValueError(f"Inspect has no sandbox `{id}` on `{_default_provider()}`")
        for each in ids if id is None else [id]:
            await (await host.aopen_sandbox(each)).adestroy()
            print(f"Destroyed {each}")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,  # noqa: ASYNC109 (the sandbox keeps this time)
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        folder, user = self._path(cwd or "."), user or self._config.user
        with _inspect_errors(folder, user):
            ran = await self.sandbox.arun(
                cmd,
                cwd=folder,
                env=env or {},
                stdin=input,
                user=user,
                timeout=timeout,
                max_output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
            )
        stdout, stderr = (it.decode(errors="replace") for it in (ran.stdout, ran.stderr))
        if ran.timed_out:
            message = f"the command did not end in {timeout} seconds"
            raise SandboxTimeoutError(message, stdout + stderr, reason="command")
        if ran.dropped_bytes:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, stdout + stderr)
        # Some providers put the program's name in quotes.
        denial = rf"{re.escape(cmd[0])}\W?: Permission denied"
        if ran.exit_code == _CANNOT_EXECUTE and re.search(denial, stderr):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        code = 128 + (ran.signal or 0) if ran.exit_code is None else ran.exit_code
        return ExecResult(success=code == 0, returncode=code, stdout=stdout, stderr=stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        user = user or self._config.user
        with _inspect_errors(file, user):
            await self.sandbox.awrite(self._path(file), contents, user=user)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        user, limit = user or self._config.user, SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _inspect_errors(file, user):
            content = await self.sandbox.aread(self._path(file), max_bytes=limit, user=user)
        return content.decode() if text else content

    def _path(self, path: str) -> str:
        return posixpath.join(self._config.workdir, path)

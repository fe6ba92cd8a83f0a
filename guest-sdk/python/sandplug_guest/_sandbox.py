"""Creating and ending sandboxes."""

import builtins
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self, TypedDict, Unpack

from wit_world.imports import sandboxes

from ._commands import Commands, Pty
from ._files import Filesystem
from ._host import Handle, host_call, known, moment, pairs, text, unsigned
from ._waiting import Waitable


class SandboxOptions(TypedDict, total=False):
    """The keyword options of a new sandbox. `None` is the default.

    Attributes:
        timeout: Seconds until the provider ends it. Default: `sandboxes.max-lifetime`.
        metadata: Labels. Names that start with `sandplug` are reserved.
        envs: Environment variables for every command.
        cpus: Needs `sandboxes.max-cpus`.
        memory_mib: Needs `sandboxes.max-memory`.
        disk_mib: Needs `sandboxes.max-disk`.
    """

    timeout: float | None
    metadata: Mapping[str, str] | None
    envs: Mapping[str, str] | None
    cpus: int | None
    memory_mib: int | None
    disk_mib: int | None


@dataclass(frozen=True)
class SandboxInfo:
    """What was true of a sandbox when it was asked. A size is `None` where it is not capped."""

    sandbox_id: str
    template: str
    state: str
    metadata: dict[str, str]
    started_at: datetime
    end_at: datetime
    cpus: int | None
    memory_mib: int | None
    disk_mib: int | None


class Sandbox:
    """A Linux machine. It lives until `kill`, the end of a `with` block, or the instance's end."""

    def __init__(self, resource: sandboxes.Sandbox) -> None:
        self._sandbox = resource

    @classmethod
    @host_call
    def create(cls, template: str | None = None, **options: Unpack[SandboxOptions]) -> Self:
        """Creates a sandbox and waits until it runs. The default template is the policy's first."""
        return cls(sandboxes.create(_options(template, options)))

    @staticmethod
    @host_call
    def start(template: str | None = None, **options: Unpack[SandboxOptions]) -> "PendingSandbox":
        """Starts to create a sandbox, so that several can be on their way at once."""
        return PendingSandbox(sandboxes.start_create(_options(template, options)))

    @classmethod
    @host_call
    def connect(cls, sandbox_id: str) -> Self:
        """Finds one of this instance's sandboxes."""
        return cls(sandboxes.open(text(sandbox_id)))

    @staticmethod
    @host_call
    def list(metadata: Mapping[str, str] | None = None) -> builtins.list[SandboxInfo]:
        """This instance's live sandboxes that carry all of `metadata`, oldest first."""
        return [_info(info) for info in sandboxes.list_sandboxes(pairs(metadata))]

    @property
    def sandbox_id(self) -> str:
        """The id that `connect` takes."""
        return self._sandbox.id()

    @property
    def commands(self) -> Commands:
        """Its processes."""
        return Commands(self._sandbox)

    @property
    def pty(self) -> Pty:
        """Its terminals."""
        return Pty(self._sandbox)

    @property
    def files(self) -> Filesystem:
        """Its files."""
        return Filesystem(self._sandbox)

    @host_call
    def get_info(self) -> SandboxInfo:
        """Asks the provider about it."""
        return _info(self._sandbox.info())

    @host_call
    def set_timeout(self, timeout: float) -> None:
        """Makes it end this many seconds from now, within `sandboxes.max-lifetime`."""
        self._sandbox.set_lifetime_seconds(unsigned(math.ceil(timeout)))

    @host_call
    def kill(self) -> None:
        """Ends it, with its processes and files. Succeeds if it has already ended."""
        self._sandbox.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class PendingSandbox(Handle[sandboxes.PendingSandbox]):
    """A sandbox that is being created."""

    @host_call
    def wait(self) -> Sandbox:
        """Waits for the sandbox."""
        return Sandbox(self._live.finish())

    def subscribe(self) -> Waitable:
        """Ready when `wait` would not wait."""
        return Waitable(self._live.subscribe())


@host_call
def provider() -> str:
    """Who runs the sandboxes, such as `local`."""
    return sandboxes.provider()


@host_call
def supports(feature: str) -> bool:
    """Whether the provider has a feature, such as `files.watch`."""
    return sandboxes.supports(text(feature))


def _options(template: str | None, options: SandboxOptions) -> sandboxes.SandboxOptions:
    known(options, SandboxOptions.__optional_keys__)
    settings = sandboxes.SandboxOptions()
    if template is not None:
        settings.set_template(text(template))
    if (timeout := options.get("timeout")) is not None:
        settings.set_lifetime_seconds(unsigned(math.ceil(timeout)))
    for name, value in pairs(options.get("metadata")):
        settings.set_label(name, value)
    for name, value in pairs(options.get("envs")):
        settings.set_env(name, value)
    if (cpus := options.get("cpus")) is not None:
        settings.set_cpus(unsigned(cpus))
    if (memory := options.get("memory_mib")) is not None:
        settings.set_memory_mib(unsigned(memory))
    if (disk := options.get("disk_mib")) is not None:
        settings.set_disk_mib(unsigned(disk))
    return settings


def _info(info: sandboxes.SandboxInfo) -> SandboxInfo:
    return SandboxInfo(
        sandbox_id=info.id(),
        template=info.template(),
        state=info.state(),
        metadata=dict(info.labels()),
        started_at=moment(info.created_at_millis()),
        end_at=moment(info.expires_at_millis()),
        cpus=info.cpus(),
        memory_mib=info.memory_mib(),
        disk_mib=info.disk_mib(),
    )

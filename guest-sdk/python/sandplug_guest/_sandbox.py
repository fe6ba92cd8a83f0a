"""A sandbox, from its creation to its end."""

import builtins
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Self, Unpack

from componentize_py_types import Err
from wit_world.imports import (
    files,
    kept,
    language_servers,
    lifecycle,
    sandboxes,
    snapshots,
    telemetry,
)

from ._build_log import BuildLog
from ._commands import Commands, Pty
from ._desktop import Desktop
from ._errors import SandplugError
from ._files import Filesystem
from ._git import Git
from ._host import (
    CHUNK_BYTES,
    Handle,
    Path,
    error_of,
    host_call,
    known,
    millis,
    moment,
    pairs,
    seconds,
    text,
    texts,
    unsigned,
)
from ._info import LogEntry, SandboxInfo, SandboxMetrics, SandboxPage, info_of, metrics_of, page_of
from ._interpreter import Interpreter
from ._kept import Claim, owned
from ._language_server import LanguageServer
from ._network import Network
from ._ports import Ports
from ._services import Services
from ._sessions import Sessions
from ._settings import SandboxOptions, Timers, settings_of, timers_of
from ._sharing import Sharing
from ._waiting import Waitable


class Sandbox:
    """A Linux machine. It lives until `kill`, the end of a `with` block, or the instance's end.

    Only `kill` ends one that is kept, and the plugin cannot end one that is lent.
    """

    def __init__(self, resource: sandboxes.Sandbox) -> None:
        self._sandbox = resource

    @classmethod
    def _own(cls, resource: sandboxes.Sandbox) -> Self:
        owned.add(resource.id())
        return cls(resource)

    @classmethod
    @host_call
    def create(cls, template: str | None = None, **options: Unpack[SandboxOptions]) -> Self:
        """Creates a sandbox and waits until it runs. The default template is the policy's first."""
        return cls._own(sandboxes.create(settings_of(template, options)))

    @staticmethod
    @host_call
    def start(template: str | None = None, **options: Unpack[SandboxOptions]) -> "PendingSandbox":
        """Starts to create a sandbox, so that several can be on their way at once."""
        return PendingSandbox(sandboxes.start_create(settings_of(template, options)))

    @classmethod
    @host_call
    def get_or_create(
        cls,
        key: str,
        template: str | None = None,
        *,
        setup: "Callable[[Sandbox], object] | None" = None,
        **options: Unpack[SandboxOptions],
    ) -> "Sandbox":
        """Resumes the sandbox that is kept under `key`, or creates one, sets it up and keeps it.

        Others who want the key wait meanwhile. If `setup` raises, nothing is left. Needs `kept`.

        Raises:
            GoneError: `sandbox.lost`, if it has ended. `Claim.forget` frees the key.
        """
        settings = settings_of(template, options)
        with cls.claim(key) as claim:
            if existing := claim.existing():
                existing.resume()
                return existing
            with cls._own(sandboxes.create(settings)) as created:
                if setup is not None:
                    setup(created)
                claim.keep(created)
                return created

    @classmethod
    @host_call
    def claim(cls, key: str, timeout: float | None = None) -> Claim:
        """Claims a key of up to 128 bytes, which is private to the scope. Needs `kept`.

        Raises:
            ConflictError: `claim.held`, if this instance has it, or another does after `timeout`.
        """
        return Claim(kept.claim_key(text(key), millis(timeout)), cls)

    @staticmethod
    @host_call
    def list_keys() -> builtins.list[str]:
        """The keys of the scope's kept sandboxes, in order, lost ones included. Needs `kept`."""
        return kept.list_keys()

    @classmethod
    @host_call
    def lent(cls, name: str) -> Self | None:
        """The sandbox that the embedder lent under this name, to work in but not to change."""
        found = sandboxes.lent(text(name))
        return None if found is None else cls(found)

    @classmethod
    @host_call
    def connect(cls, sandbox_id: str) -> Self:
        """Finds a sandbox that is owned, kept or lent. It does not `resume` it."""
        return cls(sandboxes.open(text(sandbox_id)))

    @classmethod
    def list(
        cls, metadata: Mapping[str, str] | None = None, state: str | None = None
    ) -> builtins.list[SandboxInfo]:
        """All that `search` finds, on every page."""
        page = cls.search(metadata, state)
        found = page.sandboxes
        while page.next_token is not None:
            page = cls.search(metadata, state, next_token=page.next_token)
            found += page.sandboxes
        return found

    @staticmethod
    @host_call
    def search(
        metadata: Mapping[str, str] | None = None,
        state: str | None = None,
        *,
        limit: int | None = None,
        next_token: str | None = None,
    ) -> SandboxPage:
        """Up to 100 of those that `connect` finds, with all of `metadata` and in `state`."""
        return page_of(metadata, state, limit, next_token)

    @property
    def sandbox_id(self) -> str:
        """The id that `connect` takes."""
        return self._sandbox.id()

    @property
    def commands(self) -> Commands:
        """Its processes."""
        return Commands(self._sandbox)

    @property
    def sessions(self) -> Sessions:
        """Its shell sessions."""
        return Sessions(self._sandbox)

    @property
    def pty(self) -> Pty:
        """Its terminals."""
        return Pty(self._sandbox)

    @property
    def files(self) -> Filesystem:
        """Its files."""
        return Filesystem(partial(files.Filesystem, self._sandbox))

    @property
    def code(self) -> Interpreter:
        """Its code interpreter."""
        return Interpreter(self._sandbox)

    @property
    def desktop(self) -> Desktop:
        """Its screen, mouse and keyboard."""
        return Desktop(self._sandbox)

    @property
    def services(self) -> Services:
        """What only some vendors' sandboxes can do."""
        return Services(self._sandbox)

    @host_call
    def language_server(self, argv: builtins.list[str], root: Path = ".") -> LanguageServer:
        """Starts a server, such as `["pylsp"]`, for the project in the folder `root`."""
        return LanguageServer(language_servers.start_server(self._sandbox, texts(argv), text(root)))

    def git(self, path: Path = ".") -> Git:
        """The repository at, or above, a folder. That need not exist yet."""
        return Git(self._sandbox, text(path))

    @property
    def ports(self) -> Ports:
        """Its servers."""
        return Ports(self._sandbox)

    @property
    def network(self) -> Network:
        """What it may reach."""
        return Network(self._sandbox)

    @property
    def sharing(self) -> Sharing:
        """The ways to let others into it."""
        return Sharing(self._sandbox)

    @host_call
    def get_info(self) -> SandboxInfo:
        """Asks the provider about it."""
        return info_of(self._sandbox.info())

    @host_call
    def get_metrics(self) -> SandboxMetrics | None:
        """The latest sample of what it uses, if one has been taken yet."""
        sample = telemetry.latest_metrics(self._sandbox)
        return None if sample is None else metrics_of(sample)

    @host_call
    def get_logs(self, start: datetime | None = None, limit: int = 1000) -> builtins.list[LogEntry]:
        """The provider's first `limit` entries about it from `start` on, and at most 1,000."""
        since = 0 if start is None else max(round(start.timestamp() * 1000), 0)
        entries = telemetry.read_logs(self._sandbox, since, unsigned(limit))
        return [LogEntry(moment(it.written_at_millis), it.level, it.message) for it in entries]

    @host_call
    def get_entrypoint_log(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        """The last `max_bytes` that the program which its template starts has written."""
        return telemetry.read_entrypoint_log(self._sandbox, unsigned(max_bytes))

    def build_log(self, cursor: str | None = None) -> BuildLog:
        """The output of its template's build, from the start or from a `BuildLog.cursor`."""
        return BuildLog(self._sandbox, cursor)

    @host_call
    def set_timeout(self, timeout: float) -> None:
        """Moves its timeout to this many seconds from now, within `sandboxes.max-lifetime`."""
        self._sandbox.set_lifetime_seconds(seconds(timeout))

    @host_call
    def set_timers(self, **timers: Unpack[Timers]) -> None:
        """Changes the timers that are given, and leaves the others."""
        known(timers, Timers.__optional_keys__)
        lifecycle.set_timers(self._sandbox, timers_of(timers))

    @host_call
    def reset_idle_timer(self) -> None:
        """Restarts the idle timer, for work that the provider cannot see."""
        lifecycle.reset_idle_timer(self._sandbox)

    @host_call
    def set_metadata(self, metadata: Mapping[str, str]) -> None:
        """Replaces all of its labels."""
        lifecycle.set_labels(self._sandbox, pairs(metadata))

    @host_call
    def update_envs(self, envs: Mapping[str, str | None]) -> None:
        """Changes the variables of later commands. `None` removes one."""
        changes = [(text(name), None if to is None else text(to)) for name, to in envs.items()]
        lifecycle.update_env(self._sandbox, changes)

    @host_call
    def pause(self) -> None:
        """Freezes it with its memory. After `resume`, connect to its processes again."""
        lifecycle.pause(self._sandbox)

    @host_call
    def stop(self) -> None:
        """Ends its processes and keeps its files. A paused one refuses, as `sandbox.paused`."""
        lifecycle.stop(self._sandbox)

    @host_call
    def resume(self, timeout: float | None = None) -> None:
        """Runs it again, by default for as long as at first. A running one is left alone."""
        lifecycle.resume(self._sandbox, None if timeout is None else seconds(timeout))

    @host_call
    def wait_for_state(self, state: str, timeout: float | None = None) -> bool:
        """Waits until it is in `state`, such as `paused`. Returns false after `timeout` seconds."""
        return lifecycle.wait_for_state(self._sandbox, text(state), millis(timeout))

    @host_call
    def create_snapshot(
        self, name: str | None = None, *, memory: bool | None = None, kept: bool = False
    ) -> str:
        """Saves it without its volumes, and returns the name for `snapshot=`. Needs `snapshots`.

        Args:
            name: Default: a random one.
            memory: Whether the running processes are saved too. Default: where the provider can.
            kept: Whether the snapshot outlives the instance. Needs `kept.snapshots`.
        """
        options = snapshots.SnapshotOptions()
        if name is not None:
            options.set_name(text(name))
        if memory is not None:
            options.set_memory(bool(memory))
        options.set_kept(bool(kept))
        return snapshots.create_snapshot(self._sandbox, options)

    @staticmethod
    @host_call
    def list_snapshots() -> builtins.list[str]:
        """The names of the instance's snapshots and of those that its scope keeps, in order."""
        return snapshots.list_snapshots()

    @staticmethod
    @host_call
    def delete_snapshot(name: str) -> None:
        """Deletes one. While a sandbox that was started from it exists, some providers refuse."""
        snapshots.delete_snapshot(text(name))

    @host_call
    def fork(
        self, count: int = 1, *, timeout: float | None = None, memory: bool | None = None
    ) -> builtins.list[Self | SandplugError]:
        """Makes running copies, without its volumes: for each, the sandbox or its error.

        Args:
            count: Up to 256. If the policy has no room for all, none is made.
            timeout: Seconds until they end. Default: `sandboxes.lifetime`.
            memory: Whether they have the running processes too. Default: where the provider can.
        """
        options = snapshots.ForkOptions(unsigned(count))
        if timeout is not None:
            options.set_lifetime_seconds(seconds(timeout))
        if memory is not None:
            options.set_memory(bool(memory))
        forks = snapshots.fork(self._sandbox, options)
        return [error_of(it.value) if isinstance(it, Err) else self._own(it.value) for it in forks]

    @host_call
    def kill(self) -> None:
        """Ends it, with its processes and files, and frees its key. Succeeds if it has ended."""
        self._sandbox.destroy()
        owned.discard(self.sandbox_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.sandbox_id in owned:
            self.kill()


class PendingSandbox(Handle[sandboxes.PendingSandbox]):
    """A sandbox that is being created."""

    @host_call
    def wait(self) -> Sandbox:
        """Waits for the sandbox."""
        return Sandbox._own(self._live.finish())

    def subscribe(self) -> Waitable:
        """Ready when `wait` would not wait."""
        return Waitable(self._live.subscribe())

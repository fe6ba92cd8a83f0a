"""What all plugins share."""

import json
import os
from base64 import b64encode
from collections.abc import Callable
from typing import Literal, Unpack

from ._bridge import Event, Request, check_options, make, millis
from ._hooks import AuditEvent, Question
from ._plugin import Plugin
from ._providers import Daytona, Docker, E2b, Local
from ._sandbox import Sandbox, SandboxOptions

Path = str | os.PathLike[str]
ProviderName = Literal["local", "docker", "e2b", "daytona"]


class Host:
    """Loads plugins, and gives their instances a provider. Make one, and share it.

    `home` holds the compile cache and the state; the default is `SANDPLUG_HOME`. `audit` is a
    file to append to, or a function. That runs on a thread of the host's before each action,
    which it refuses by raising. The caps hold for all instances together.
    """

    def __init__(
        self,
        provider: ProviderName | Local | Docker | E2b | Daytona = "local",
        *,
        home: Path | None = None,
        audit: Path | Callable[[AuditEvent], object] | None = None,
        max_live_sandboxes: int | None = None,
        max_creates_per_minute: int | None = None,
        max_plugin_size: int | None = None,
    ) -> None:
        def record(event: Event) -> None:
            _, text, question = event
            if question and callable(audit):
                Question(question, audit, json.loads(text), has_result=False).answer()

        settings: dict[str, object] = {
            "provider": {"name": provider} if isinstance(provider, str) else provider._settings(),
            "home": None if home is None else os.fspath(home),
            "maxLiveSandboxes": max_live_sandboxes,
            "maxCreatesPerMinute": max_creates_per_minute,
            "maxPluginSize": max_plugin_size,
        }
        if audit is not None:
            settings["audit"] = "listener" if callable(audit) else {"file": os.fspath(audit)}
        name, self._handle = make({"host": settings}, record)
        self.provider: str = name

    def load(self, plugin: Path | bytes) -> Plugin:
        """Loads a component or an `oci://` reference. It is compiled once, and then cached."""
        return self._load(plugin).wait()

    async def aload(self, plugin: Path | bytes) -> Plugin:
        """Like `load`."""
        return await self._load(plugin).await_()

    def create_sandbox(self, **options: Unpack[SandboxOptions]) -> Sandbox:
        """Creates a sandbox of your own, with no network, to lend to a plugin."""
        return self._create(options).wait()

    async def acreate_sandbox(self, **options: Unpack[SandboxOptions]) -> Sandbox:
        """Like `create_sandbox`."""
        return await self._create(options).await_()

    def open_sandbox(self, id: str) -> Sandbox:
        """Finds a sandbox, also one that another program created."""
        return Request({"openSandbox": id}, [self._handle], Sandbox).wait()

    async def aopen_sandbox(self, id: str) -> Sandbox:
        """Like `open_sandbox`."""
        return await Request({"openSandbox": id}, [self._handle], Sandbox).await_()

    def _load(self, plugin: Path | bytes) -> Request[Plugin]:
        if isinstance(plugin, bytes):
            return Request({"loadBytes": b64encode(plugin).decode()}, [self._handle], Plugin)
        return Request({"loadFile": os.fspath(plugin)}, [self._handle], Plugin)

    def _create(self, options: SandboxOptions) -> Request[Sandbox]:
        check_options(options, SandboxOptions)
        settings = {
            "template": options.get("template"),
            "env": {**options.get("env", {})},
            "labels": {**options.get("labels", {})},
            "lifetimeMs": millis(options.get("lifetime")),
        }
        return Request({"createSandbox": settings}, [self._handle], Sandbox)

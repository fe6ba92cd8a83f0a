"""What all plugins share."""

import json
import os
from collections.abc import Callable
from typing import Literal, Unpack

from ._bridge import Event, Request, make
from ._hooks import AuditEvent, Question
from ._instance import Instance
from ._plugin import Plugin
from ._policy import Policy
from ._provider_calls import ProviderCalls
from ._providers import Daytona, Docker, E2b, Local
from ._toolbox import ToolboxOptions, split_options

Path = str | os.PathLike[str]
ProviderName = Literal["local", "docker", "e2b", "daytona"]


class Host(ProviderCalls):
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
            _, text, question, _ = event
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
        facts, self._handle = make({"host": settings}, record)
        self.provider: str = facts["provider"]
        self._features = frozenset(facts["features"])
        self._toolbox: Plugin | None = None

    def toolbox(self, policy: Policy | None = None, **options: Unpack[ToolboxOptions]) -> Instance:
        """Starts the toolbox that this package carries, by default under its own policy."""
        policy, start = split_options(policy, options)
        self._toolbox = self._toolbox or self._load_toolbox().wait()
        return self._toolbox.start(policy, **start)

    async def atoolbox(
        self, policy: Policy | None = None, **options: Unpack[ToolboxOptions]
    ) -> Instance:
        """Like `toolbox`."""
        policy, start = split_options(policy, options)
        self._toolbox = self._toolbox or await self._load_toolbox().await_()
        return await self._toolbox.astart(policy, **start)

    def load(self, plugin: Path | bytes) -> Plugin:
        """Loads a component or an `oci://` reference. It is compiled once, and then cached."""
        return self._load(plugin).wait()

    async def aload(self, plugin: Path | bytes) -> Plugin:
        """Like `load`."""
        return await self._load(plugin).await_()

    def supports(self, feature: str) -> bool:
        """Whether its provider has a feature, such as `snapshots`."""
        return feature in self._features

    def _load_toolbox(self) -> Request[Plugin]:
        return Request("loadToolbox", [self._handle], Plugin)

    def _load(self, plugin: Path | bytes) -> Request[Plugin]:
        if isinstance(plugin, bytes):
            return Request("loadBytes", [self._handle], Plugin, content=plugin)
        return Request({"loadFile": os.fspath(plugin)}, [self._handle], Plugin)

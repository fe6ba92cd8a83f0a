"""A compiled component."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

from ._bridge import Answer, Request, check_options
from ._hooks import Approver, Hooks, Report
from ._instance import Instance
from ._native import Handle
from ._policy import Policy
from ._sandbox import Sandbox


@dataclass(frozen=True)
class Tool:
    """A named function of a plugin, with JSON in and out."""

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    portable_input_schema: dict[str, Any] = field(default_factory=dict)
    """The input's schema in a form that every model's API takes. A call takes either."""
    annotations: dict[str, bool] = field(default_factory=dict)
    """What it says of its effects, such as `readOnlyHint`."""


class StartOptions(TypedDict, total=False):
    """What an instance starts with. The policy must grant each folder, secret and function."""

    name: str
    """With the tenant, whose state and kept sandboxes it has. Default: the file's stem."""
    tenant: str
    settings: Mapping[str, object]
    """Those that the plugin declares, in `settings_schema`."""
    folders: Mapping[str, str | os.PathLike[str]]
    lend: Mapping[str, Sandbox]
    """Sandboxes that it may work in, but not end or change."""
    secrets: Mapping[str, str]
    functions: Mapping[str, Callable[[Any], Any]]
    """With JSON in and out. An exception reaches the plugin as a failure."""
    approve: Approver
    """Sees each action that the policy allows. Only `True` allows it; a string says why not."""
    on_report: Callable[[Report], object]
    record: str | os.PathLike[str] | None
    """A new file for all that the plugin is told, which `sandplug replay` and `show` read."""
    max_recording_size: int
    """In bytes. There the recording stops, and `on_report` gets a warning. Default: 4 GiB."""


class Plugin:
    """Made by `Host.load`, and shared by all of its instances."""

    def __init__(self, answer: Answer) -> None:
        facts = answer.value
        manifest = facts["manifest"]
        self.name: str = manifest["name"]
        self.version: str = manifest["version"]
        self.description: str = manifest["description"]
        self.capabilities: list[str] = manifest["capabilities"]
        self.tools = [
            Tool(
                it["name"],
                it["description"],
                it["input_schema"],
                it.get("output_schema"),
                portable,
                it["annotations"],
            )
            for it, portable in zip(manifest["tools"], facts["portableSchemas"], strict=True)
        ]
        self.settings_schema: dict[str, Any] | None = manifest.get("settings_schema")
        self.digest: str = facts["digest"]
        self.suggested_policy: str = facts["suggestedPolicy"]
        self.warnings: list[str] = facts["warnings"]
        self._handle: Handle = answer.handle

    def start(self, policy: Policy, **options: Unpack[StartOptions]) -> Instance:
        """Starts an instance, which gets what is both requested and granted."""
        return self._start(policy, options).wait()

    async def astart(self, policy: Policy, **options: Unpack[StartOptions]) -> Instance:
        """Like `start`."""
        return await self._start(policy, options).await_()

    def _start(self, policy: Policy, options: StartOptions) -> Request[Instance]:
        check_options(options, StartOptions)
        if not isinstance(policy, Policy):
            raise TypeError("give a Policy, such as Policy.from_file('policy.toml')")
        lent, record = options.get("lend", {}), options.get("record")
        hooks = Hooks(
            {**options.get("functions", {})}, options.get("approve"), options.get("on_report")
        )
        start = {
            "name": options.get("name"),
            "tenant": options.get("tenant"),
            "settings": {**options.get("settings", {})},
            "folders": {name: os.fspath(path) for name, path in options.get("folders", {}).items()},
            "secrets": {**options.get("secrets", {})},
            "lend": list(lent),
            "functions": list(hooks.functions),
            "approve": hooks.approve is not None,
            "record": None if record is None else os.fspath(record),
            "maxRecordingSize": options.get("max_recording_size"),
        }
        handles = [self._handle, policy._handle, *(it._handle for it in lent.values())]
        return Request(
            {"start": start}, handles, lambda it: Instance(self, it.handle, hooks), hooks
        )

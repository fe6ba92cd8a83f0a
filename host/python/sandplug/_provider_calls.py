"""Creating and finding sandboxes, and what they start from."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict, TypeVar, Unpack

from ._bridge import Answer, Request, check_options, millis, nothing
from ._hooks import Hooks
from ._native import Handle
from ._records import SandboxInfo, Snapshot, each
from ._sandbox import Sandbox
from ._twins import blocking, twin

T = TypeVar("T")


class SandboxOptions(TypedDict, total=False):
    """What a sandbox is created with."""

    template: str
    """Default: `base`."""
    image: str
    """In place of a template, such as `python:3.13`."""
    snapshot: str
    """The id of one to start from."""
    env: Mapping[str, str]
    labels: Mapping[str, str]
    key: str
    """A name of your own for `find_sandbox`, which no other sandbox may have."""
    lifetime: float
    """In seconds. Default: five minutes."""
    keep_alive: bool
    """Renews the lifetime while the object lives, so that only a crash lets it expire."""
    on_timeout: Literal["destroy", "pause", "stop"]
    cpus: int
    memory_mib: int
    disk_mib: int
    allow: Sequence[str]
    """Network rules, such as `pypi.org`. Default: it reaches nothing."""
    deny: Sequence[str]
    public_ports: bool
    """Whether the URLs of its ports work without their headers."""


class ProviderCalls:
    """The part of `Host` that gives sandboxes of your own."""

    _handle: Handle

    @blocking
    def create_sandbox(self, **options: Unpack[SandboxOptions]) -> Request[Sandbox]:
        """Creates a sandbox, to use yourself or to lend to a plugin. A missing image is pulled."""
        check_options(options, SandboxOptions)
        settings = {
            "template": options.get("template"),
            "image": options.get("image"),
            "snapshot": options.get("snapshot"),
            "env": {**options.get("env", {})},
            "labels": {**options.get("labels", {})},
            "key": options.get("key"),
            "lifetimeMs": millis(options.get("lifetime")),
            "keepAlive": options.get("keep_alive", False),
            "onTimeout": options.get("on_timeout"),
            "cpus": options.get("cpus"),
            "memoryMib": options.get("memory_mib"),
            "diskMib": options.get("disk_mib"),
            "allow": options.get("allow", ()),
            "deny": options.get("deny", ()),
            "publicPorts": options.get("public_ports", False),
        }
        return self._ask("createSandbox", Sandbox, **settings)

    @blocking
    def open_sandbox(
        self, id: str, *, keep_alive: bool = False, lifetime: float | None = None
    ) -> Request[Sandbox]:
        """Finds a sandbox by its id, also one that another program created.

        With `lifetime` or `keep_alive`, one that runs gets at least that long, or five minutes.
        """
        return self._ask(
            "openSandbox", Sandbox, id=id, keepAlive=keep_alive, lifetimeMs=millis(lifetime)
        )

    @blocking
    def find_sandbox(
        self, key: str, *, keep_alive: bool = False, lifetime: float | None = None
    ) -> Request[Sandbox | None]:
        """Like `open_sandbox`, by the key that it was created with. It may be paused or stopped."""
        return self._ask(
            "findSandbox",
            lambda it: it.value and Sandbox(it),
            key=key,
            keepAlive=keep_alive,
            lifetimeMs=millis(lifetime),
        )

    @blocking
    def list_sandboxes(
        self, *, labels: Mapping[str, str] | None = None
    ) -> Request[list[SandboxInfo]]:
        """The provider's sandboxes that have all of these labels."""
        return self._ask("listSandboxes", each(SandboxInfo), labels={**(labels or {})})

    @blocking
    def list_snapshots(self, *, prefix: str = "") -> Request[list[Snapshot]]:
        """The provider's snapshots whose names start with `prefix`."""
        return self._ask("listSnapshots", each(Snapshot), prefix=prefix)

    @blocking
    def delete_snapshot(self, id: str) -> Request[None]:
        """Deletes a snapshot. It succeeds if there is none."""
        return self._ask("deleteSnapshot", nothing, id=id)

    @blocking
    def build_template(
        self,
        name: str,
        dockerfile: str,
        *,
        context: str | os.PathLike[str] | None = None,
        allow: Sequence[str] = (),
        on_log: Callable[[str], object] | None = None,
    ) -> Request[None]:
        """Builds a template from a Dockerfile's text. `COPY` reads from the folder `context`."""
        folder = None if context is None else os.fspath(context)
        request = self._ask(
            "buildTemplate", nothing, name=name, dockerfile=dockerfile, context=folder, allow=allow
        )
        if on_log is not None:
            request.hooks = Hooks(on_stdout=lambda text: on_log(text.decode()))
        return request

    @blocking
    def delete_template(self, name: str) -> Request[None]:
        """Deletes a template. It succeeds if there is none."""
        return self._ask("deleteTemplate", nothing, name=name)

    acreate_sandbox = twin(create_sandbox)
    aopen_sandbox = twin(open_sandbox)
    afind_sandbox = twin(find_sandbox)
    alist_sandboxes = twin(list_sandboxes)
    alist_snapshots = twin(list_snapshots)
    adelete_snapshot = twin(delete_snapshot)
    abuild_template = twin(build_template)
    adelete_template = twin(delete_template)

    def _ask(
        self, operation: str, result: Callable[[Answer], T], **arguments: object
    ) -> Request[T]:
        return Request({"provider": {operation: arguments}}, [self._handle], result)

"""What only some vendors' sandboxes can do."""
# ruff: noqa: ANN401

import json
from collections.abc import Iterable
from typing import Any

from wit_world.imports import sandboxes, services

from ._host import MAX_U16, host_call, millis, optional, text, texts, unsigned
from ._ports import PortUrl
from ._values import encode


class Services:
    """Each returns the vendor's own JSON, or raises `UnsupportedError`. Waits are in seconds."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def mcp(self, servers: object = None) -> PortUrl:
        """Its MCP endpoint. With `servers`, in the vendor's terms, it first starts a gateway."""
        way = services.mcp(self._sandbox, None if servers is None else encode(servers))
        return PortUrl(way.url, dict(way.headers))

    @host_call
    def docker_status(self, wait: float = 0) -> Any:
        """Docker's state, once it has started or after the wait."""
        return json.loads(services.docker_status(self._sandbox, millis(wait)))

    @host_call
    def pull_volume(self, volume: str, request_id: str, wait: float = 0) -> Any:
        """Fetches what others have written to a mounted volume. Repeat a `pending` pull with
        its id.
        """
        return json.loads(
            services.pull_volume(self._sandbox, text(volume), text(request_id), millis(wait))
        )

    @host_call
    def list_variables(self) -> Any:
        """The variables that the provider's agent gives each command."""
        return json.loads(services.list_variables(self._sandbox))

    @host_call
    def measure(self) -> Any:
        """What the sandbox uses now, by the provider's agent."""
        return json.loads(services.measure(self._sandbox))

    @host_call
    def concatenate(self, sources: Iterable[str], destination: str) -> Any:
        """Joins files into one, and removes them."""
        return json.loads(services.concatenate(self._sandbox, texts(sources), text(destination)))

    @host_call
    def list_attached_secrets(self) -> Any:
        """The platform secrets that it has, without their values."""
        return json.loads(services.list_attached_secrets(self._sandbox))

    @host_call
    def attach_secrets(self, names: Iterable[str]) -> Any:
        """Replaces its platform secrets. Each gets a variable of its own name."""
        return json.loads(services.attach_secrets(self._sandbox, texts(names)))

    @host_call
    def list_exposed_ports(self) -> Any:
        """The ports that have been given URLs. Needs `ports`."""
        return json.loads(services.list_exposed_ports(self._sandbox))

    @host_call
    def unexpose_port(self, port: int) -> Any:
        """Takes a port's URL away, until it is asked for again. Needs `ports`."""
        return json.loads(services.unexpose_port(self._sandbox, unsigned(port, MAX_U16)))

    @host_call
    def list_desktop_helpers(self) -> Any:
        """The state of each process that makes up the desktop."""
        return json.loads(services.list_desktop_helpers(self._sandbox))

    @host_call
    def restart_desktop_helper(self, name: str) -> Any:
        """Restarts one of the desktop's processes."""
        return json.loads(services.restart_desktop_helper(self._sandbox, text(name)))

    @host_call
    def read_desktop_helper_log(self, name: str, stderr: bool = False) -> Any:
        """The standard output of one of the desktop's processes, or its errors."""
        return json.loads(services.read_desktop_helper_log(self._sandbox, text(name), bool(stderr)))

    @host_call
    def read_node_tree(
        self, scope: str, pid: int | None = None, max_depth: int | None = None
    ) -> Any:
        """The accessibility tree of `focused`, `all`, or with `pid` of that process."""
        return json.loads(
            services.read_node_tree(
                self._sandbox, text(scope), optional(unsigned, pid), optional(unsigned, max_depth)
            )
        )

    @host_call
    def find_nodes(
        self, scope: str, pid: int | None = None, role: str | None = None, name: str | None = None
    ) -> Any:
        """The accessibility nodes in such a scope that have this role, and this text in their
        names.
        """
        return json.loads(
            services.find_nodes(
                self._sandbox,
                text(scope),
                optional(unsigned, pid),
                optional(text, role),
                optional(text, name),
            )
        )

    @host_call
    def focus_node(self, id: str) -> Any:
        """Gives an accessibility node the focus."""
        return json.loads(services.focus_node(self._sandbox, text(id)))

    @host_call
    def invoke_node(self, id: str, action: str | None = None) -> Any:
        """Does one of a node's actions, or its first."""
        return json.loads(services.invoke_node(self._sandbox, text(id), optional(text, action)))

    @host_call
    def set_node_value(self, id: str, value: str) -> Any:
        """Replaces the text of a node."""
        return json.loads(services.set_node_value(self._sandbox, text(id), text(value)))

    @host_call
    def start_recording(self, label: str | None = None) -> Any:
        """Starts to record the screen."""
        return json.loads(services.start_recording(self._sandbox, optional(text, label)))

    @host_call
    def stop_recording(self, id: str) -> Any:
        """Ends a recording. Its `filePath` is then a file of the sandbox."""
        return json.loads(services.stop_recording(self._sandbox, text(id)))

    @host_call
    def list_recordings(self) -> Any:
        """All recordings."""
        return json.loads(services.list_recordings(self._sandbox))

    @host_call
    def get_recording(self, id: str) -> Any:
        """One recording."""
        return json.loads(services.get_recording(self._sandbox, text(id)))

    @host_call
    def delete_recording(self, id: str) -> Any:
        """Deletes a recording and its file."""
        return json.loads(services.delete_recording(self._sandbox, text(id)))
